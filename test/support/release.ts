// The recording of the release, made by scripts/record-release.ts.
import { readFileSync } from 'node:fs'
import { mkdir } from 'node:fs/promises'
import { join } from 'node:path'
import { OpenResources } from '../../src/server/resources.ts'
import { openStore } from '../../src/store/open.ts'
import { connect } from '../../src/store/sqlite/driver.ts'
import { startBmc } from './bmc.ts'
import { tempDir } from './files.ts'
import { rackFiles, RECORDING, serverFlags } from './release-rack.ts'
import { call } from './scripted-installer.ts'
import { startServePxe } from './serve.ts'
import { until } from './wait.ts'

const DOWNTIME_MS = 120_000

export const recorded = (name: string) => JSON.parse(readFileSync(join(RECORDING, name), 'utf8'))

/** Makes the release's state.db in a new folder, and gives the resources in it, read without today's store. */
export async function writeReleasedStore(stateDir: string, edit = (sql: string) => sql) {
  await mkdir(stateDir, { mode: 0o700 })
  const database = connect(join(stateDir, 'state.db'))
  database.exec('PRAGMA synchronous = OFF')
  database.exec(edit(readFileSync(join(RECORDING, 'store.sql'), 'utf8')))
  const rows = database.prepare('SELECT body FROM resources UNION ALL SELECT body FROM secrets').all()
  database.close()
  return rows.map(({ body }: any) => JSON.parse(body))
}

/** Moves every time by the same amount, the tokens' expiry included, so that the recording never grows old. */
function shiftTimes(sql: string, byMs: number) {
  const shift = (time: string) => new Date(Date.parse(time) + byMs).toISOString()
  return sql
    .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, shift)
    .replace(/(?<="expiration":")[^"]+/g, (encoded) => btoa(shift(atob(encoded))))
}

/** Today's server on the store of a release that was killed two minutes ago. Only folders, ports and times differ. */
export async function resumeRelease(apiPort: number, beforeStart = async (_store: any) => {}) {
  const rack = recorded('rack.json')
  const resources = new OpenResources()
  const dir = resources.add(await tempDir(rackFiles()))
  const bmcs: Record<string, any> = {}
  const hosts = new Map([[`127.0.0.1:${rack.apiPort}`, `127.0.0.1:${apiPort}`]])
  for (const [name, url] of Object.entries<string>(rack.bmcs)) {
    // The recording has no word on what they list.
    const description = { macs: [] }
    bmcs[name] = resources.add(await startBmc({ on: true, certificate: rack.certificate, description }))
    hosts.set(new URL(url).host, new URL(bmcs[name].url).host)
  }
  const stateDir = dir.join('state')
  await writeReleasedStore(stateDir, (sql) =>
    shiftTimes(sql, Date.now() - DOWNTIME_MS - Date.parse(rack.recordedAt))
      .replaceAll(rack.folder, dir.path)
      .replace(/127\.0\.0\.1:\d+/g, (host) => hosts.get(host) ?? host),
  )
  const store = resources.add(await openStore({ stateDir }))
  await beforeStart(store)
  const server = resources.add(await startServePxe({ stateDir, args: serverFlags(dir.path) }))
  const explained = <T>(what: string, probe: () => Promise<T>) =>
    until(() => `${what}; the server said:\n${server.log()}`, probe, 45_000)
  const targetOf = async (name: string) =>
    (await store.list('MachineOperation'))
      .flatMap(({ status }) => status?.targets ?? [])
      .find(({ machineRef }) => machineRef === name)
  return {
    server,
    bmcs,
    tickets: rack.tickets,
    until: explained,
    targetOf,
    status: async (name: string) => (await store.get('Machine', name))?.status as any,
    /** With the token and the CA that the release gave that machine. */
    ask: (name: string, path: string, body?: string) =>
      call(`https://127.0.0.1:${server.ports.https}/install/${path}`, {
        body,
        ca: atob(rack.tickets[name].ca),
        headers: { Authorization: `Bearer ${rack.tickets[name].token}` },
      }),
    /** The URL that the release wrote to that machine's disk. */
    reportUrl: (name: string) => rack.reportUrls[name].replace(/^http:\/\/[^/]+/, server.summary.serveUrl),
    async ended(name: string) {
      await explained(`the operation of ${name} to end`, async () => (await targetOf(name))?.completedAt)
      const { phase, attempts } = (await targetOf(name))!
      const { stage } = (await store.get('Machine', name))!.status!.install!
      return { phase, attempts, stage, powerLog: bmcs[name].state.powerLog }
    },
    [Symbol.asyncDispose]: () => resources[Symbol.asyncDispose](),
  }
}
