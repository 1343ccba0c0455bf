// The servers on a host where none of the system calls that save time can be had.
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readFile, truncate } from 'node:fs/promises'
import { connect } from 'node:net'
import { promisify } from 'node:util'
import tftp from 'tftp'
import { startHttpServer } from '../../../src/net/http/server.ts'
import { loadShortcuts, onFallback } from '../../../src/net/shortcuts.ts'
import { bootFileHandler } from '../../../src/netboot/boot-files.ts'
import { startDhcpServer } from '../../../src/netboot/dhcp/server.ts'
import { fileFixture, withServer } from '../../support/file-server.ts'
import { relayedOffer } from '../../support/relay.ts'
import { directoryOf } from './dhcp/rack.ts'
import { serveFiles } from './tftp/scripted-client.ts'

const LOOPBACK = { bindAddress: '127.0.0.1', port: 0 }
const kernel = randomBytes(1_500_000)

beforeAll(async () => {
  const real = Object.getOwnPropertyDescriptor(process, 'arch')!
  Object.defineProperty(process, 'arch', { ...real, value: 'arm' })
  const shortcuts = loadShortcuts()
  Object.defineProperty(process, 'arch', real)
  expect(await shortcuts).toBeUndefined()
})

test('the fallback is told, with its cause', () => {
  const said: string[] = []
  using _listening = onFallback((message) => said.push(message))
  expect(said).toEqual([expect.stringMatching(/without any shortcut: they need a 64-bit Linux/)])
})

test('DHCP answers', async () => {
  const lease = { mac: '52:54:00:00:00:01', ipv4: '127.0.0.10', subnetMask: '255.255.255.0' }
  const options = { ...LOOPBACK, proxyPort: 0, directory: directoryOf([lease]), report() {} }
  await using server = await startDhcpServer({ mode: 'authoritative', ...options })
  expect(await relayedOffer(lease.mac, { port: server.port })).toBe(lease.ipv4)
})

test('TFTP sends windows block by block', async () => {
  await using server = await serveFiles({ kernel })
  const client = tftp.createClient({ host: '127.0.0.1', port: server.port, windowSize: 4 })
  await promisify(client.get.bind(client))('kernel', server.dir.join('copy'))
  expect((await readFile(server.dir.join('copy'))).equals(kernel)).toBe(true)
})

test('HTTP downloads stay intact while stalled clients hold every pooled buffer', async () => {
  const fixture = await fileFixture({ kernel, huge: '' })
  await truncate(fixture.dir.join('huge'), 64 * 2 ** 20)
  const { resolve, report } = fixture
  const options = { ...LOOPBACK, trustedProxies: [], handle: bootFileHandler(resolve, report), report }
  await using server = withServer(fixture, await startHttpServer(options))
  const isIntact = async () =>
    kernel.equals(Buffer.from(await (await fetch(`http://127.0.0.1:${server.port}/kernel`)).arrayBuffer()))
  const fetchMany = () => Promise.all(Array.from({ length: 8 }, isIntact))

  expect(await fetchMany()).not.toContain(false)
  const stalled = Array.from({ length: 70 }, () => connect(server.port, '127.0.0.1').on('error', () => {}))
  for (const socket of stalled) socket.write('GET /huge HTTP/1.1\r\n\r\n')
  await Promise.all(stalled.map((socket) => once(socket, 'readable')))
  expect(await fetchMany()).not.toContain(false)

  await server.stop()
  expect(server.openFiles()).toBe(0)
  for (const socket of stalled) socket.destroy()
}, 20_000)
