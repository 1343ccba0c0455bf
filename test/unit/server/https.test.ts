import { X509Certificate } from 'node:crypto'
import { once } from 'node:events'
import { connect } from 'node:net'
import { jest } from '@jest/globals'
import { sendText } from '../../../src/net/http/send.ts'
import { startHttpServer } from '../../../src/net/http/server.ts'
import { SiteLease } from '../../../src/server/leadership/lease.ts'
import { TlsIdentity } from '../../../src/server/tls-identity.ts'
import { openStore } from '../../../src/store/open.ts'
import { ensureServerAuthority } from '../../../src/store/server-authority.ts'
import { findServer } from '../../../src/store/servers.ts'
import { tempDir } from '../../support/files.ts'
import { fetchTls } from '../../support/https.ts'
import { startServePxe } from '../../support/serve.ts'
import { until } from '../../support/wait.ts'

const DAY = 86_400_000
const moveClock = (ms) => jest.spyOn(Date, 'now').mockReturnValue(new Date().getTime() + ms)
afterEach(() => jest.restoreAllMocks())

test('commands that race to make the CA all end up with the same one', async () => {
  await using dir = await tempDir()
  await using first = await openStore({ stateDir: dir.path })
  await using second = await openStore({ stateDir: dir.path })
  const made = await Promise.all([first, second, first].map((store) => ensureServerAuthority(store)))
  expect(new Set(made.map(({ key }) => key)).size).toBe(1)
})

test('a damaged CA stops the start and is not replaced', async () => {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.path })
  const resource = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'metalman-server-ca' }, data: {} }
  await store.commit([{ action: 'create', resource }])
  await expect(startServePxe({ stateDir: dir.path })).rejects.toThrow("does not hold a CA's certificate")
  await expect(ensureServerAuthority(store)).rejects.toMatchObject({ code: 'bad-server-ca' })
})

test('the certificate is backdated, kept while it serves, and issued again for a new address or with age', async () => {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.path })
  const { certificateFor } = new TlsIdentity(store, () => ['boot.example'])
  const first = await certificateFor('192.0.2.1')
  expect(new X509Certificate(first.certificate).validFrom).toContain('1970')
  expect(await certificateFor('192.0.2.1')).toBe(first)
  const second = await certificateFor('192.0.2.2')
  expect(new X509Certificate(second.certificate).subjectAltName).toBe('DNS:boot.example, IP Address:192.0.2.2')
  moveClock(400 * DAY)
  const renewed = new X509Certificate((await certificateFor('192.0.2.2')).certificate)
  expect(Date.parse(renewed.validTo) - Date.now()).toBeGreaterThan(1000 * DAY)
})

test('the listener is valid for every name that it was given, and says why a handshake failed', async () => {
  await using dir = await tempDir()
  const args = ['--tls-san', 'a.example,B.example', '--tls-san', '2001:db8::1', '--advertise-ip', '192.0.2.7']
  await using server = await startServePxe({ stateDir: dir.path, args: [...args, '--serve-url', 'http://c.example'] })
  await using store = await openStore({ stateDir: dir.path })
  const { certificate: ca } = await ensureServerAuthority(store)
  const url = `https://127.0.0.1:${server.ports.https}/healthz`
  for (const servername of [undefined, 'a.example', 'b.example', 'c.example']) {
    expect(await fetchTls({ url, ca, servername })).toMatchObject({ status: 200, body: '' })
  }
  const checkServerIdentity = jest.fn()
  await fetchTls({ url, ca, maxVersion: 'TLSv1.2', checkServerIdentity })
  expect(checkServerIdentity.mock.calls[0][1].subjectaltname).toMatch(/2001:DB8:.*192\.0\.2\.7/)
  await expect(fetchTls({ url, ca, servername: 'd.example' })).rejects.toThrow('altnames')

  const tls11 = { minVersion: 'TLSv1', maxVersion: 'TLSv1.1', ciphers: 'DEFAULT@SECLEVEL=0' }
  await expect(fetchTls({ url, ca, ...tls11 })).rejects.toThrow('protocol version')
  await expect(fetch(url.replace('https', 'http'))).rejects.toThrow('fetch failed')
  await server.waitFor('it spoke plain HTTP')
})

test('a client that never shakes hands is dropped in time, and does not hold up a shutdown', async () => {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.path })
  const { certificateFor } = new TlsIdentity(store, () => [])
  const handle = async ({ response }) => sendText(response, 200)
  const options = { bindAddress: '127.0.0.1', port: 0, trustedProxies: [], certificateFor, handle, report() {} }
  await using hasty = await startHttpServer({ ...options, limits: { requestMs: 100 } })
  expect(await connect(hasty.port, '127.0.0.1').toArray()).toEqual([])

  const patient = await startHttpServer({ ...options, limits: { requestMs: 600_000 } })
  const silent = connect(patient.port, '127.0.0.1')
  await once(silent, 'connect')
  await fetchTls({ url: `https://127.0.0.1:${patient.port}/`, ca: (await ensureServerAuthority(store)).certificate })
  await patient[Symbol.asyncDispose]()
  expect(await silent.toArray()).toEqual([])
})

test("a site's server is found while it runs, and its URLs outlast it", async () => {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.path })
  await using server = await startServePxe({ stateDir: dir.path, args: ['--site', 'Rack_A'] })
  const urls = { httpUrl: `http://127.0.0.1:${server.ports.http}`, httpsUrl: `https://127.0.0.1:${server.ports.https}` }
  expect(await findServer(store, 'Rack_A')).toMatchObject({ running: true, ...urls })
  expect(await findServer(store, '')).toEqual({ running: false })
  const renewTime = async () => (await store.list('Server'))[0].spec.renewTime
  const first = await renewTime()
  await until('a renewal', async () => (await renewTime()) > first)
  await server.stop()
  expect(await findServer(store, 'Rack_A')).toMatchObject({ running: false, ...urls })
})

test("a server that stops leaves its successor's record alone, and a record that is not renewed lapses", async () => {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.path })
  const [first, second] = [new SiteLease(store, '', 15_000), new SiteLease(store, '', 15_000)]
  await first.take(undefined, { httpUrl: 'http://first' })
  await second.take((await second.read()).record, { httpUrl: 'http://second' })
  await first.release()
  expect(await findServer(store, '')).toEqual({ running: true, httpUrl: 'http://second' })
  moveClock(16_000)
  expect((await findServer(store, '')).running).toBe(false)
})
