import { randomBytes } from 'node:crypto'
import { readFile, rm, stat } from 'node:fs/promises'
import { revokePayloads } from '../../src/first-boot/payloads/inventory.ts'
import { publishPayload } from '../../src/first-boot/payloads/publish.ts'
import { openStore } from '../../src/store/open.ts'
import { writeTree } from '../support/files.ts'
import { fetchTls, readPointer } from '../support/https.ts'
import { writeOciLayout } from '../support/oci.ts'
import { butaneFile, machineConfig, publisher } from '../support/payloads.ts'
import { startServePxe } from '../support/serve.ts'
import { until } from '../support/wait.ts'

const FILES = { 'a.bu': butaneFile('/etc/a', 'inline: first'), 'b.bu': butaneFile('/etc/b', 'inline: second') }
const statusOf = async (request) => (await fetchTls(request)).status

async function filesAt(pointer) {
  const { files } = JSON.parse((await fetchTls(pointer)).body).storage
  const read = async ({ path, contents }) => [path, await (await fetch(contents.source)).text()]
  return Object.fromEntries(await Promise.all(files.map(read)))
}

test('/ignition keeps the HTTP contract, and no token is logged, listed or counted', async () => {
  await using dir = await publisher(FILES)
  await using server = await startServePxe({ stateDir: dir.stateDir, args: ['--log-level', 'debug'] })
  const { pointer, stderr } = await dir.publish('web', 'a.bu')
  expect(pointer.url).toBe(`https://127.0.0.1:${server.ports.https}/ignition`)
  expect(stderr).not.toContain('warning')
  expect(await fetchTls(pointer)).toMatchObject({
    status: 200,
    headers: { 'content-type': 'application/json; charset=utf-8', 'cache-control': 'no-store' },
    body: expect.stringContaining('/etc/a'),
  })
  const withHeader = (Authorization) => ({ headers: { Authorization, NodePool: 'unchecked' } })
  for (const [change, status] of [
    [{ method: 'POST' }, 200],
    [{ method: 'HEAD' }, 200],
    [{ path: '/ignition-worker?x=1' }, 200],
    [{ path: '/ignition/worker' }, 404],
    [{ path: '/kernel' }, 404],
    [{ headers: {} }, 401],
    [withHeader(`Bearer ${pointer.token}`), 401],
    [withHeader(pointer.headers.Authorization.replace('Bearer', 'bearer')), 401],
    [withHeader(`Bearer ${btoa(pointer.token.slice(1))}`), 401],
  ]) {
    expect([change, await statusOf({ ...pointer, ...change })]).toEqual([change, status])
  }
  const plain = await fetch(`http://127.0.0.1:${server.ports.http}/ignition`, { headers: pointer.headers })
  expect(plain.status).toBe(404)

  await until('the fetch to be listed', async () => (await dir.list())[0].lastFetch)
  expect(await dir.list()).toMatchObject([{ name: 'web', state: 'ready', lastFetch: { address: '127.0.0.1' } }])
  const metrics = await (await fetch(`http://127.0.0.1:${server.ports.health}/metrics`)).text()
  expect(metrics.split('\n')).toEqual(
    expect.arrayContaining([
      'metalman_events_total{service="ignition",type="sent"} 3',
      'metalman_events_total{service="ignition",type="unknown-token"} 1',
      'metalman_payload_cache_lookups_total{result="miss"} 1',
      'metalman_payload_cache_entries 1',
      'metalman_payload_build_seconds_count 1',
    ]),
  )
  const printed = await Promise.all(
    [['list'], ['list', '--json'], ['publish', 'web', '--json']].map((args) => dir.ignition(...args)),
  )
  const seen = JSON.stringify([printed, stderr, metrics, server.output()])
  for (const secret of [pointer.token.slice(1), btoa(pointer.token), 'unchecked']) expect(seen).not.toContain(secret)

  await dir.ignition('revoke', 'web', '--yes')
  const scrape = async () => (await fetch(`http://127.0.0.1:${server.ports.health}/metrics`)).text()
  await until('the payload to leave memory', async () => (await scrape()).includes('payload_cache_entries 0'))
})

test('the very next request sees a publication, an edit, a rotation and a revocation', async () => {
  await using dir = await publisher({})
  await using _server = await startServePxe({ stateDir: dir.stateDir })
  await using store = await openStore({ stateDir: dir.stateDir })
  const publish = async (text, more = {}) => {
    const sources = [{ name: 'a.bu', text: butaneFile('/etc/a', `inline: ${text}`) }]
    const { pointer } = await publishPayload(store, { name: 'web', sources, cacheDir: dir.path, ...more })
    return readPointer(JSON.stringify(pointer))
  }
  const first = await publish('one')
  expect(await filesAt(first)).toEqual({ '/etc/a': 'one' })
  expect(await publish('two')).toEqual(first)
  expect(await filesAt(first)).toEqual({ '/etc/a': 'two' })

  const second = await publish('two', { rotate: true })
  expect(await Promise.all([first, second].map(statusOf))).toEqual([200, 200])
  const third = await publish('two', { rotate: true, overlapMs: 0 })
  expect(await Promise.all([first, second, third].map(statusOf))).toEqual([401, 401, 200])
  const fourth = await publish('two', { rotate: true })
  await revokePayloads(store, ['web'])
  expect(await Promise.all([third, fourth].map(statusOf))).toEqual([401, 401])
})

test("an expired token and another site's are refused, and the log says which", async () => {
  await using dir = await publisher(FILES)
  await using server = await startServePxe({ stateDir: dir.stateDir })
  const { pointer } = await dir.publish('web', 'a.bu', '--ttl', '1s')
  const east = await dir.publish('east', 'a.bu', '--site', 'east', '--url', pointer.url)
  expect(east.stderr).toContain('no server is running for site east')
  expect(await statusOf(east.pointer)).toBe(401)
  await server.waitFor('payload "east" belongs to site east, and this server to no site')
  await until('the token to expire', async () => (await statusOf(pointer)) === 401)
  await server.waitFor('the token of payload "web" expired at')
  expect((await dir.list()).map(({ state }) => state)).toEqual(['pending', 'expired'])
})

test('a release is the base, its edits count at once, and local files are needed only to publish', async () => {
  await using dir = await publisher({
    'release/00.yaml': machineConfig('50-base', { '/etc/a': 'base', '/etc/base': 'one' }),
    'release/nested/10.yaml': '',
    'own.yaml': machineConfig('99-own', { '/etc/a': 'own' }),
    'local.bu': butaneFile('/etc/local', 'local: motd'),
    'files/motd': 'héllo',
  })
  await using _server = await startServePxe({ stateDir: dir.stateDir })
  const args = ['own.yaml', 'local.bu', '--files-dir', 'files', '--release', './release']
  const { pointer, stderr } = await dir.publish('web', ...args)
  expect(stderr).toMatch(/nested.*it is a folder/)
  await rm(dir.join('files'), { recursive: true })
  expect(await filesAt(pointer)).toEqual({ '/etc/a': 'own', '/etc/base': 'one', '/etc/local': 'héllo' })

  await writeTree(dir.path, { 'release/00.yaml': machineConfig('99-base', { '/etc/base': 'two' }) })
  expect(await filesAt(pointer)).toMatchObject({ '/etc/base': 'two' })
  await rm(dir.join('release/00.yaml'))
  expect(await statusOf(pointer)).toBe(500)
  await until('the failure to be listed', async () => (await dir.list())[0].message?.includes('has no file'))
  await dir.publish('web', '--rotate')
  await dir.publish('web', '--release', '')
  expect(Object.keys(await filesAt(pointer))).toEqual(['/etc/a', '/etc/local'])
})

test("the release's MachineConfigs and the published ones are one set, as in a render", async () => {
  await using dir = await publisher({
    'release/base.yaml': machineConfig('50-base', { '/etc/a': 'base', '/etc/early': 'base', '/etc/late': 'base' }),
    'late.yaml': machineConfig('99-late', { '/etc/a': 'late', '/etc/late': 'late' }),
    'early.yaml': machineConfig('00-early', { '/etc/early': 'early', '/etc/late': 'early' }),
    'a.bu': FILES['a.bu'],
  })
  await using _server = await startServePxe({ stateDir: dir.stateDir })
  const files = ['a.bu', 'late.yaml', 'early.yaml']
  await dir.publish('web', ...files, '--files-dir', '.')
  const { pointer } = await dir.publish('web', '--release', './release')
  expect(await filesAt(pointer)).toEqual({ '/etc/a': 'first', '/etc/early': 'base', '/etc/late': 'late' })
  const rendered = await dir.ignition('render', 'release', ...files)
  expect(JSON.parse((await fetchTls(pointer)).body)).toEqual(JSON.parse(rendered.stdout))
})

test('--spec-version is served, outlasts new files, and refuses those that it cannot express', async () => {
  const kernel = 'variant: fcos\nversion: 1.4.0\nkernel_arguments: {should_exist: [quiet]}\n'
  await using dir = await publisher({ ...FILES, 'kernel.bu': kernel })
  await using _server = await startServePxe({ stateDir: dir.stateDir })
  const { pointer } = await dir.publish('web', 'a.bu', '--spec-version', '3.1.0')
  const served = async () => JSON.parse((await fetchTls(pointer)).body).ignition.version
  expect(await served()).toBe('3.1.0')
  await dir.publish('web', 'b.bu')
  expect(await served()).toBe('3.1.0')
  const refusal = { status: 2, stderr: expect.stringMatching(/kernel\.bu.*kernelArguments/) }
  expect(await dir.ignition('publish', 'web', 'kernel.bu')).toMatchObject(refusal)
  expect(await filesAt(pointer)).toEqual({ '/etc/b': 'second' })
  await dir.publish('web', 'kernel.bu', '--spec-version', 'auto')
  expect(await served()).toBe('3.3.0')
  expect(await dir.ignition('publish', 'web', '--spec-version', '3.1.0')).toMatchObject(refusal)
})

test('--strict refuses a warning in the files, the release or the store; without it one is shown once', async () => {
  const doubtful = machineConfig('fips', { '/etc/a': 'a' }).replace('"spec":{', '"spec":{"fips":true,')
  await using dir = await publisher({ ...FILES, 'doubtful/fips.yaml': doubtful, 'base/a.bu': FILES['a.bu'] })
  const url = ['--url', 'https://192.0.2.1:8443']
  const refusal = { status: 2, stdout: '', stderr: expect.stringContaining('spec.fips') }
  for (const args of [['doubtful'], ['a.bu', '--release', './doubtful']]) {
    expect(await dir.ignition('publish', 'web', ...args, '--strict', ...url)).toMatchObject(refusal)
  }
  expect(await dir.list()).toEqual([])
  const { stderr } = await dir.publish('web', 'doubtful', '--release', './base', ...url)
  expect(stderr.match(/spec\.fips/g)).toHaveLength(1)
  expect(await dir.ignition('publish', 'web', '--strict', ...url)).toMatchObject(refusal)
})

test('an OCI image alone is a payload, served from the first request after a kill and a restart', async () => {
  await using dir = await publisher({})
  const { reference } = await writeOciLayout(dir.join('image'), { 'a.yaml': machineConfig('a', { '/etc/a': 'base' }) })
  await using first = await startServePxe({ stateDir: dir.stateDir })
  const { pointer } = await dir.publish('web', '--release', reference)
  await first.stop('SIGKILL')
  await using second = await startServePxe({ stateDir: dir.stateDir })
  expect(await filesAt({ ...pointer, port: second.ports.https })).toEqual({ '/etc/a': 'base' })
})

test('-o writes the pointer for its owner alone, and a name that the certificate lacks is warned of', async () => {
  await using dir = await publisher(FILES)
  await using _server = await startServePxe({ stateDir: dir.stateDir })
  const { stdout, stderr } = await dir.ignition('publish', 'web', 'a.bu', '--url', 'https://boot.example/', '-o', 'p')
  expect([stdout, (await stat(dir.join('p'))).mode & 0o777]).toEqual(['', 0o600])
  expect(readPointer(await readFile(dir.join('p'), 'utf8')).url).toBe('https://boot.example/ignition')
  expect(stderr).toContain('--tls-san boot.example')
})

test('dry runs and refused revocations change nothing', async () => {
  await using dir = await publisher(FILES)
  const url = ['--url', 'https://192.0.2.1:8443']
  await using store = await openStore({ stateDir: dir.stateDir })
  expect(await dir.ignition('publish', 'web', 'a.bu', '--dry-run', ...url)).toMatchObject({ status: 0, stdout: '' })
  expect(await store.list('Secret')).toEqual([])
  await dir.publish('web', 'a.bu', ...url)
  const before = await store.list('Secret')
  expect((await dir.publish('web', 'a.bu', ...url)).stderr).toContain('payload/web unchanged')
  expect((await dir.ignition('revoke', 'web')).status).toBe(2)
  expect((await dir.ignition('revoke', 'web', 'other', '--yes')).status).toBe(2)
  expect((await dir.ignition('revoke', 'web', '--dry-run')).stdout).toBe('payload/web revoked (dry run)\n')
  expect(await store.list('Secret')).toEqual(before)
})

test.each([
  [['Web', 'a.bu'], "payload's name"],
  [['web'], 'neither configs nor a release'],
  [['web', 'bad.bu'], 'bad.bu:5'],
  [['web', 'a.bu', '--url', 'http://192.0.2.1'], 'https'],
  [['web', 'a.bu', '--ttl', '0'], 'at least a second'],
  [['web', 'a.bu', '--overlap', '1h'], '--rotate'],
  [['web', 'a.bu', '--site', 'a b'], "site's name"],
  [['web', 'a.bu', '--release', './absent'], 'there is no folder'],
  [['web', 'a.bu', '--release', './broken'], 'broken/00.yaml'],
  [['web', '--release', 'registry.example/base', '--pull-secret', 'absent'], 'no pull secret'],
  [['web', 'a.bu', '-o', 'absent/pointer.ign'], 'absent/pointer.ign'],
  [['web', 'big.bu', '--files-dir', '.'], '8 MiB'],
])('publish %j is refused, and stores no payload', async (args, named) => {
  await using dir = await publisher({
    ...FILES,
    'bad.bu': butaneFile('etc/a', 'inline: a'),
    'broken/00.yaml': machineConfig('base', { relative: 'a' }),
    'big.bu': butaneFile('/big', 'local: big'),
    big: randomBytes(args.includes('big.bu') ? 9 * 2 ** 20 : 0),
  })
  expect(await dir.ignition('publish', ...args)).toEqual({
    status: 2,
    stdout: '',
    stderr: expect.stringContaining(named),
  })
  expect(await dir.list()).toEqual([])
})
