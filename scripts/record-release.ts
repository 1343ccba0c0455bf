// Runs a built checkout of a release, and records its state and interface in test/fixtures/release.
// Usage: npx tsx scripts/record-release.ts CHECKOUT
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { readFile, writeFile } from 'node:fs/promises'
import { type AddressInfo, createServer } from 'node:net'
import { join, resolve } from 'node:path'
import { connect } from '../src/store/sqlite/driver.ts'
import { BMC_SECRET, bmcCertificate, bmcSpec, startBmc } from '../test/support/bmc.ts'
import { cleanEnvironment } from '../test/support/cli.ts'
import { freePort } from '../test/support/control-plane.ts'
import { tempDir } from '../test/support/files.ts'
import { machine } from '../test/support/machines.ts'
import { oneConfigMap } from '../test/support/one-config-map.ts'
import { mustRun } from '../test/support/process.ts'
import * as rack from '../test/support/release-rack.ts'
import { call, diskLine, finishEvent, takeTicket } from '../test/support/scripted-installer.ts'
import { startServePxe } from '../test/support/serve.ts'
import { until } from '../test/support/wait.ts'

assert(process.argv[2], 'give the path of a built checkout')
const checkout = resolve(process.argv[2])
const bin = join(checkout, 'bin/run.js')
const load = (path: string): Promise<any> => import(join(checkout, path))

/** One entry a line, and without the help texts, which promise nothing. */
function save(name: string, entries: object): Promise<void> {
  const isHelp = (key: string, value: unknown): boolean => key === 'description' && typeof value === 'string'
  const lines = Object.entries(entries).map(
    ([key, entry]) =>
      `"${key}": ${JSON.stringify(entry, (field, value) => (isHelp(field, value) ? undefined : value))}`,
  )
  return writeFile(join(rack.RECORDING, name), `{\n${lines.join(',\n')}\n}\n`)
}

function pick(from: any, fields: string): object {
  return Object.fromEntries(fields.split(' ').map((field) => [field, from[field]]))
}

async function recordCommands(): Promise<void> {
  const { commands } = JSON.parse(await readFile(join(checkout, 'oclif.manifest.json'), 'utf8'))
  const fields = 'name type char env options default multiple delimiter allowNo aliases required'
  const describe = (inputs: object): object[] => Object.values(inputs).map((input) => pick(input, fields))
  const described = Object.values<any>(commands).map(({ id, aliases, strict, args, flags }) => [
    id,
    { aliases, strict, args: describe(args), flags: describe(flags) },
  ])
  await save('commands.json', Object.fromEntries(described.toSorted(([a], [b]) => a.localeCompare(b))))
}

async function recordExports(): Promise<void> {
  const values = Object.keys(await load('dist/index.js'))
  const declared = rack.declaredNames(await readFile(join(checkout, 'dist/types/index.d.ts'), 'utf8'))
  await save('exports.json', { values, declared })
}

async function recordCrds(): Promise<void> {
  const crds = (await load('src/store/kubernetes/crds.ts')).customResourceDefinitions()
  await save('crds.json', Object.fromEntries(crds.map(({ metadata, spec }: any) => [metadata.name, spec])))
}

async function recordRollout(): Promise<void> {
  const { RolloutRecord } = await load('src/rollout/record.ts')
  const { kube, stored } = oneConfigMap()
  const observer = { signal: new AbortController().signal }
  const record = await RolloutRecord.open(kube, { kind: 'upgrade', goal: 'v1.34.0' }, observer)
  const now = Date.now()
  Object.assign(record.progress.nodes, {
    a: { state: 'done', attempts: 1, startedAt: now, endedAt: now },
    b: { state: 'active', step: 'drain', attempts: 2, ticket: '0a1b2c3d', startedAt: now },
    c: { state: 'failed', attempts: 1, message: 'the kubelet did not start', retryAt: now },
    d: { state: 'settling', attempts: 1, startedAt: now },
  })
  await record[Symbol.asyncDispose]()
  await save('rollout.json', stored())
}

function dump(file: string): string {
  const database = connect(file)
  const all = (sql: string): any[] => database.prepare(sql).all()
  const literal = (value: unknown): unknown => (typeof value === 'string' ? `'${value.replaceAll("'", "''")}'` : value)
  const statements = ['application_id', 'user_version', 'journal_mode'].map(
    (name) => `PRAGMA ${name} = ${all(`PRAGMA ${name}`)[0][name]}`,
  )
  for (const { type, name, sql } of all('SELECT * FROM sqlite_schema WHERE sql IS NOT NULL')) {
    const rows = type === 'table' ? all(`SELECT * FROM ${name}`) : []
    statements.push(sql, ...rows.map((row) => `INSERT INTO ${name} VALUES (${Object.values(row).map(literal).join()})`))
  }
  database.close()
  return `${statements.join(';\n')};\n`
}

async function recordState(): Promise<void> {
  await using dir = await tempDir(rack.rackFiles())
  const stateDir = dir.join('state')
  const metalman = (args: string[], input?: string): Promise<string> =>
    mustRun(process.execPath, [bin, ...args], { env: cleanEnvironment(stateDir), cwd: dir.path, input })
  const apply = (manifests: object[], ...flags: string[]): Promise<string> =>
    metalman(['apply', '-f', '-', ...flags], JSON.stringify(manifests))
  const apiPort = await freePort()
  const clusterFlags = ['--endpoint', `127.0.0.1:${apiPort}`, '--version', '1.34.0', '--binaries', 'bin']
  await metalman(['cluster', 'create', 'c', ...clusterFlags, '--cni', 'none'])
  const pool = { clusterRef: { name: 'c' }, selector: { matchLabels: { rack: 'a' } }, maxUnavailable: '50%' }
  await apply([
    BMC_SECRET,
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'notes' }, data: { motd: "it's naïve\n" } },
    { apiVersion: 'metalman.dev/v1alpha1', kind: 'MachinePool', metadata: { name: 'a' }, spec: pool },
  ])
  await using store = await (await load('dist/index.js')).openStore({ stateDir })
  await using server = await startServePxe({
    stateDir,
    command: [process.execPath, bin],
    args: rack.serverFlags(dir.path),
  })
  const reach = (what: string, probe: () => Promise<unknown>): Promise<unknown> =>
    until(() => `${what}; the server said:\n${server.log()}`, probe, 60_000)
  const targetOf = async (name: string): Promise<any> =>
    (await store.list('MachineOperation'))
      .flatMap(({ status }: any) => status?.targets ?? [])
      .find(({ machineRef }: any) => machineRef === name)

  // A BMC that never answers holds an install in Prepared.
  const mute = createServer((socket) => socket.on('error', () => {}).unref()).listen(0, '127.0.0.1')
  await once(mute.unref(), 'listening')
  const certificate = await bmcCertificate()
  const [bmcs, tickets, reportUrls]: Record<string, any>[] = [{}, {}, {}]
  const closing: AsyncDisposable[] = []

  async function provision(name: string): Promise<void> {
    if (name === 'prepared') bmcs[name] = `https://127.0.0.1:${(mute.address() as AddressInfo).port}`
    else {
      const bmc = await startBmc({ on: true, certificate })
      closing.push(bmc)
      bmcs[name] = bmc.url
    }
    const ipv4 = rack.addressOf(name)
    const manifest = machine(
      name,
      { mac: `52:54:00:00:00:${ipv4.slice(-2)}`, ipv4, subnetMask: '255.0.0.0' },
      {
        image: './disk.raw',
        netbootImage: name === 'foreign' ? 'dir:foreign' : 'dir:boot',
        redfish: bmcSpec({ url: bmcs[name] }),
      },
      { labels: { rack: 'a' } },
    )
    if (name === 'joining') manifest.spec.kubernetes = { clusterRef: { name: 'c' }, role: 'control-plane' }
    await apply([manifest], '--provision')
  }

  async function play(name: string): Promise<unknown> {
    if (name === 'prepared') return
    await reach(`${name} to netboot`, async () => (await targetOf(name))?.stage === 'WaitingInstaller')
    if (rack.STAGES[name] === 'Netbooting') return
    const { ticket, ask, install } = await takeTicket(server.summary.serveUrl, rack.addressOf(name))
    tickets[name] = ticket
    if (name === 'inspecting') return
    if (name === 'writing') return ask('plan', diskLine('sda', 'S1'))
    if (name === 'failed') return ask('plan', diskLine('sda', 'S1') + diskLine('sdb', 'S2'))
    reportUrls[name] = await install()
    if (name === 'written') return
    await call(reportUrls[name], { body: finishEvent(name === 'configuring' ? 'init-local' : 'modules-final') })
    if (name === 'joining') await reach('its turn', async () => (await ask('join', '')).status === 200)
  }

  assert.equal(await rack.discover(server, '52:54:00:00:01:01'), 200)
  for (const [name, stage] of Object.entries(rack.STAGES)) {
    await provision(name)
    await play(name)
    await reach(`${name} at ${stage}`, async () => (await store.get('Machine', name)).status?.install?.stage === stage)
  }
  const routes = await rack.probeRoutes(server, tickets)
  for (const [route, { status }] of Object.entries(routes)) assert.notEqual(status, 404, route)
  await server.stop('SIGKILL')
  for (const bmc of closing) await bmc[Symbol.asyncDispose]()

  const recordedAt = new Date().toISOString()
  await writeFile(join(rack.RECORDING, 'store.sql'), dump(join(stateDir, 'state.db')))
  await metalman(['state', 'backup', join(rack.RECORDING, 'backup.json.gz')])
  await save('routes.json', routes)
  await save('rack.json', { recordedAt, folder: dir.path, apiPort, bmcs, certificate, tickets, reportUrls })
}

for (const record of [recordCommands, recordExports, recordCrds, recordRollout, recordState]) await record()
