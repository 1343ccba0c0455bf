import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { connect, createServer } from 'node:net'
import { parse } from 'yaml'
import { BMC_LOGIN } from '../support/bmc.ts'
import { startControlPlane } from '../support/control-plane.ts'
import { tempDir, writeTree } from '../support/files.ts'
import { cluster, type JoinRack, startJoinRack } from '../support/join-rack.ts'
import { mustRun } from '../support/process.ts'
import { call, diskLine, fieldsOf, finishEvent } from '../support/scripted-installer.ts'
import { startTpm } from '../support/swtpm.ts'

const TEST_MS = 240_000

/** Registers a machine of no cluster, and gives a way to speak from its address. */
async function add(rack: JoinRack, name: string, { flags = [] as string[], netboot = {}, provision = true } = {}) {
  const manifest = rack.member(name, {}, netboot)
  delete manifest.spec.kubernetes
  await rack.apply([manifest])
  if (flags.length > 0) expect(await rack.metalman('machine', 'update', name, ...flags)).toMatchObject({ status: 0 })
  if (provision) await arm(rack, name)
  const ask = (path: string, body?: string) =>
    call(`${rack.server().summary.serveUrl}/${path}`, { localAddress: rack.addresses.get(name), body })
  return { ask, attest: (request: object) => ask('attest', JSON.stringify(request)) }
}

async function arm(rack: JoinRack, name: string) {
  await rack.metalman('machine', 'repave', name, '--yes')
  await rack.until(name, async () => (await rack.status(name))?.install?.stage === 'Netbooting')
}

describe('POST /attest', () => {
  let rack: JoinRack
  beforeAll(async () => void (rack = await startJoinRack()))
  afterAll(() => rack[Symbol.asyncDispose]())

  test.each(['rsa', 'ecc', 'ecc384'])(
    'a TPM with an %s key opens the answer, and another gets 403',
    async (kind) => {
      await using tpm = await startTpm(kind)
      await using twin = await startTpm(kind)
      const { attest, ask } = await add(rack, kind)
      const taken = fieldsOf((await ask('install/ticket')).text)

      const answer = JSON.parse((await attest(tpm.keys)).text)

      const token = await tpm.open(answer)
      const statusWith = async (bearer: string) =>
        (
          await call(`${taken.url}/install/layout`, {
            ca: answer.clusterCA,
            headers: { Authorization: `Bearer ${bearer}` },
          })
        ).status
      expect([await statusWith(token), await statusWith(taken.token), (await ask('install/ticket')).status]).toEqual([
        200, 401, 403,
      ])
      expect((await rack.status(kind)).tpm.ekPublicKey).toBe(await readFile(tpm.file('ek.pem'), 'utf8'))
      const borrowed = JSON.parse((await attest({ ...twin.keys, ekPub: tpm.keys.ekPub })).text)
      await expect(twin.open(borrowed)).rejects.toThrow(/ActivateCredential/)
      expect((await attest(twin.keys)).status).toBe(403)
      await rack.until('the verdict', async () =>
        (await rack.metalman('machine', 'explain', kind)).stdout.includes('cause: tpm-refused'),
      )
    },
    TEST_MS,
  )

  test(
    'it is shut outside an install, refuses what is malformed, and pins one of two that race',
    async () => {
      await using one = await startTpm()
      await using other = await startTpm('ecc')
      const { attest, ask } = await add(rack, 'racing', { provision: false })
      expect((await attest(one.keys)).status).toBe(404)
      await arm(rack, 'racing')
      const whole = Buffer.from(one.keys.ekPub, 'base64')
      const spoilt = [
        whole.subarray(0, -1),
        Buffer.concat([whole, whole]),
        Buffer.alloc(0),
        Buffer.from(whole).fill(0, 6, 10),
      ]
      const requests = [
        {},
        { ...one.keys, srkPub: '*' },
        ...spoilt.map((bytes) => ({ ...one.keys, ekPub: bytes.toString('base64') })),
      ]
      for (const request of requests) expect((await attest(request)).status).toBe(400)
      expect([(await ask('attest', 'no JSON')).status, (await rack.status('racing')).tpm]).toEqual([400, undefined])

      const statuses = (await Promise.all([one, other].map(({ keys }) => attest(keys)))).map(({ status }) => status)

      expect(statuses.toSorted((a, b) => a - b)).toEqual([200, 403])
      const [winner, loser] = statuses[0] === 200 ? [one, other] : [other, one]
      expect((await rack.metalman('machine', 'update', 'racing', '--tpm-key', loser.file('ek.pub'))).stderr).toContain(
        'reenroll',
      )
      await rack.metalman('machine', 'reenroll', 'racing', '--tpm-key', loser.file('ek.pub'))
      expect([(await attest(winner.keys)).status, (await attest(loser.keys)).status]).toEqual([403, 200])
    },
    TEST_MS,
  )

  test(
    'required gives no token to an address, and is refused for an installer that cannot keep to it',
    async () => {
      const { ask } = await add(rack, 'strict', { flags: ['--tpm', 'required'] })
      expect((await ask('install/ticket')).status).toBe(403)
      expect(Object.keys(fieldsOf((await ask('install/ticket?tpm')).text))).toEqual(['time', 'url', 'tpm', 'ca'])
      await writeTree(rack.dir.path, { 'foreign/metadata.yaml': 'dhcpBootImageName: a\n', 'foreign/a': '' })
      await add(rack, 'foreign', {
        flags: ['--tpm', 'required'],
        netboot: { netbootImage: 'dir:foreign' },
        provision: false,
      })

      expect(await rack.metalman('machine', 'repave', 'foreign', '--yes', '--wait')).toMatchObject({
        status: 1,
        stderr: expect.stringContaining("must use its TPM, which its netboot image's own installer cannot"),
      })
    },
    TEST_MS,
  )
})

test(
  "with --tpm-ca a key needs its vendor's certificate, unless a column has enrolled it",
  async () => {
    await using dir = await tempDir({ 'ca.ext': 'basicConstraints=critical,CA:TRUE\n' })
    await using tpm = await startTpm()
    await using other = await startTpm()
    const openssl = (line: string) => mustRun('openssl', line.split(' '), { cwd: dir.path })
    for (const name of ['vendor', 'stranger', 'plant']) {
      await openssl(`req -x509 -newkey rsa:2048 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.pem`)
    }
    await openssl(
      'x509 -in plant.pem -CA vendor.pem -CAkey vendor.key -clrext -extfile ca.ext -outform der -out plant.der',
    )
    async function certificate(issuer: string, of = tpm) {
      await openssl(
        `x509 -new -subj /CN=ek -force_pubkey ${of.file('ek.pem')} ` +
          `-CA ${issuer}.pem -CAkey ${issuer}.key -outform der -out ek.der`,
      )
      return Buffer.concat([
        await readFile(dir.join('ek.der')),
        await readFile(dir.join('plant.der')),
        Buffer.alloc(9, 0xff),
      ]).toString('base64')
    }
    await using rack = await startJoinRack({ args: ['--tpm-ca', dir.join('vendor.pem')] })
    const [certified, enrolled] = [await add(rack, 'certified'), await add(rack, 'enrolled')]
    const { mac } = (await rack.store.get('Machine', 'enrolled'))!.spec.host.netboot.dhcpLeases[0]
    await writeTree(dir.path, {
      'keys.csv': `name,mac,TPM EK\nenrolled,${mac},"${await readFile(other.file('ek.pem'), 'utf8')}"\n`,
    })
    await rack.metalman('machine', 'import', dir.join('keys.csv'))

    const statuses: number[] = []
    for (const ekCert of [
      undefined,
      await certificate('stranger'),
      await certificate('plant', other),
      await certificate('plant'),
    ]) {
      statuses.push((await certified.attest({ ...tpm.keys, ekCert })).status)
    }

    expect(statuses).toEqual([403, 403, 403, 200])
    expect((await enrolled.attest({ ...tpm.keys, ekCert: await certificate('plant') })).status).toBe(403)
    expect((await enrolled.attest(other.keys)).status).toBe(200)
  },
  TEST_MS,
)

test('no secret of a whole provisioning is in the log, events, metrics, JSON or plain traffic', async () => {
  await using api = await startControlPlane()
  await using rack = await startJoinRack({ args: ['--tpm', 'required', '--log-level', 'debug'] })
  const marked = { config: 'MARKED-user-config', registry: 'MARKED-registry-password' }
  const auths = { 'registry.example.com': { username: 'u', password: marked.registry } }
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'marked' },
    stringData: {
      config: `#cloud-config\nruncmd: [echo ${marked.config}]\n`,
      '.dockerconfigjson': JSON.stringify({ auths }),
    },
  }
  const spec = {
    version: 'v1.34.3',
    binaries: { source: 'bin' },
    controlPlane: { cni: 'none' },
    node: { registryCredentialsRef: { name: 'marked' } },
  }
  await rack.apply([secret, cluster('new', spec)])
  await rack.metalman('cluster', 'add', 'c', '--kubeconfig', api.kubeconfig, '--binaries', 'bin')
  const [traffic, printed, secrets] = [[] as Buffer[], [] as string[], [BMC_LOGIN.password, ...Object.values(marked)]]

  async function provision(name: string, kubernetes: object) {
    await using tpm = await startTpm()
    const manifest = rack.member(name, kubernetes, (await rack.addBmc()).netboot)
    manifest.spec.os = { configs: [{ secretRef: { name: 'marked', key: 'config' } }] }
    printed.push((await rack.apply([manifest], '--provision', '--json')).stdout)
    await rack.until(name, async () => (await rack.status(name))?.install?.stage === 'Netbooting')
    const tap = createServer((near) => {
      const far = connect({ port: rack.server().ports.http, host: '127.0.0.1', localAddress: rack.addresses.get(name) })
      for (const side of [near, far]) side.on('data', (bytes) => traffic.push(bytes)).on('error', () => {})
      near.pipe(far).pipe(near)
    })
      .listen(0, '127.0.0.1')
      .unref()
    await once(tap, 'listening')
    const plain = (path: string, body?: string) =>
      call(`http://127.0.0.1:${(tap.address() as any).port}${path}`, { body })
    for (const path of ['/api', '/install/files/layout', '/install/live.ign', '/cloud-init/user-data'])
      await plain(path)
    const ticket = fieldsOf((await plain('/install/ticket?tpm')).text)
    const token = await tpm.open(
      JSON.parse((await plain('/attest', JSON.stringify({ ...tpm.keys, purpose: 'install' }))).text),
    )
    const ask = (path: string, body?: string) =>
      call(`${ticket.url}/install/${path}`, {
        body,
        ca: atob(ticket.ca),
        headers: { Authorization: `Bearer ${token}` },
      })
    await ask('plan', diskLine('sda', 'S1'))
    const seed = (await ask('config/user-data')).text + (await ask('config/vendor-data')).text
    await ask('report', 'stage=written\n')
    await plain(seed.match(/\/install\/first-boot[^\s"']+/)![0], finishEvent('modules-final'))
    const turn = await rack.until('the turn', async () =>
      ((answer) => answer.status === 200 && fieldsOf(answer.text))(await ask('join', '')),
    )
    const ofAgent =
      name === 'worker' ? await tpm.open(JSON.parse((await plain('/attest', JSON.stringify(tpm.keys))).text)) : ''
    for (const stage of ['joined', 'finished']) await ask('join-report', `stage=${stage}\n`)
    tap.close()
    secrets.push(token.split('~')[1])
    return { seed, turn, ofAgent }
  }

  const worker = await provision('worker', {})
  const plane = await provision('plane', { clusterRef: { name: 'new' }, role: 'control-plane' })
  const { token } = parse(atob(worker.turn['bootstrap.conf'])).users[0].user
  secrets.push(
    token.split('.')[1],
    atob(plane.turn['pki/ca.key']).split('\n')[2],
    plane.turn['pki/ca.key'].slice(100, 160),
  )
  const lists = [
    'machine list',
    'operation list',
    'cluster list',
    'token list --cluster c',
    'top',
    'machine explain worker',
    'machine explain plane',
  ]
  for (const line of lists) printed.push(Object.values(await rack.metalman(...line.split(' '), '--json')).join(''))
  const seen = [
    rack.server().output(),
    (await rack.health('metrics')).text,
    JSON.stringify(await api.must('GET', '/api/v1/events')),
    ...printed,
    String(Buffer.concat(traffic)),
  ].join('\n')

  expect(worker.ofAgent).toBe(token)
  expect(seen).toMatch(/sent user-data[^]*metalman_machines[^]*ekPublicKey[^]*credentialBlob/)
  const spellings = (text: string) => [
    text,
    JSON.stringify(text).slice(1, -1),
    ...['', 'a', 'aa'].map((lead) => btoa(lead + text).slice(4, -4)),
  ]
  const foundIn = (text: string) => secrets.filter((one) => spellings(one).some((spelling) => text.includes(spelling)))
  expect(foundIn(plane.seed)).toContain(marked.config)
  expect(foundIn(seen)).toEqual([])
}, 600_000)
