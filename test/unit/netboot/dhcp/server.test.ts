import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { listenError } from '../../../../src/net/listen-error.ts'
import { startDhcpServer } from '../../../../src/netboot/dhcp/server.ts'
import { until } from '../../../support/wait.ts'
import { ACK, directoryOf, DISCOVER, GUEST, ip, OFFER, pxe, readReply, request, REQUEST } from './rack.ts'

const LOOPBACK = '127.0.0.1'
const lease = { mac: '52:54:00:00:00:01', ipv4: '127.0.0.10', subnetMask: '255.255.255.0' }
const relayed = request(DISCOVER, { giaddr: LOOPBACK, options: pxe(7) })

function serve(options = {}, events: any[] = []) {
  const ports = { bindAddress: LOOPBACK, port: 0, proxyPort: 0 }
  const report = (event: unknown) => void events.push(event)
  return startDhcpServer({
    mode: 'authoritative',
    ...ports,
    directory: directoryOf([lease, GUEST]),
    report,
    ...options,
  })
}

async function peer() {
  const socket = createSocket('udp4').bind(0, LOOPBACK)
  await once(socket, 'listening')
  const send = (bytes: Buffer, port: number) => socket.send(bytes, port, LOOPBACK)
  return {
    port: socket.address().port,
    send,
    async ask(bytes: Buffer, port: number) {
      send(bytes, port)
      return readReply((await once(socket, 'message', { signal: AbortSignal.timeout(4000) }))[0])
    },
    [Symbol.asyncDispose]: () => new Promise<void>((resolve) => socket.close(resolve)),
  }
}

test('on a high port, a relay is answered where it sent from', async () => {
  await using server = await serve()
  await using relay = await peer()
  expect(await relay.ask(relayed, server.port)).toMatchObject({ type: OFFER, yiaddr: lease.ipv4, siaddr: LOOPBACK })
  expect(server.problem()).toBeUndefined()
})

test('an advertised address replaces our own', async () => {
  await using server = await serve({ advertiseAddress: '192.0.2.7' })
  await using relay = await peer()
  const offer = await relay.ask(relayed, server.port)
  expect([offer.siaddr, offer.options.get(54)]).toEqual(['192.0.2.7', ip('192.0.2.7')])
})

test('the proxy port answers', async () => {
  await using server = await serve()
  await using client = await peer()
  const ack = await client.ask(request(REQUEST, { ...GUEST, options: pxe(7) }), server.proxyPort!)
  expect(ack).toMatchObject({ type: ACK, file: 'uefi-amd64.loader' })
})

test('neither junk nor a failing directory stops the server', async () => {
  const events: any[] = []
  const directory = { ...directoryOf([lease, GUEST]), learnAddress: () => JSON.parse('{') }
  await using server = await serve({ directory }, events)
  await using relay = await peer()
  for (const length of [0, 1, 239, 60_000]) relay.send(Buffer.alloc(length, 0xff), server.port)
  relay.send(request(REQUEST, { ...GUEST, ciaddr: '127.0.0.9' }), server.port)
  await until('five events', () => events.length === 5)
  expect(events.map(({ type }) => type)).toEqual([...Array(4).fill('malformed'), 'error'])
  expect((await relay.ask(relayed, server.port)).type).toBe(OFFER)
})

test('a taken port is refused, and its holder named', async () => {
  await using holder = await peer()
  await expect(serve({ port: holder.port })).rejects.toMatchObject({
    code: 'port-in-use',
    message: expect.stringMatching(process.platform === 'linux' ? `in use by .* \\(pid ${process.pid}\\)` : 'in use'),
    hint: expect.stringContaining('--dhcp-port'),
  })
})

test('a taken proxy port is only a warning while leases can be served', async () => {
  const events: any[] = []
  await using holder = await peer()
  await using server = await serve({ proxyPort: holder.port }, events)
  expect(events).toMatchObject([{ type: 'proxy-port-unavailable', level: 'warn' }])
  expect([server.proxyPort, server.problem()]).toEqual([undefined, undefined])
})

test('a stopped server frees its ports', async () => {
  const first = await serve()
  const { port, proxyPort } = first
  await first[Symbol.asyncDispose]()
  await using second = await serve({ port, proxyPort })
  expect([second.port, second.proxyPort]).toEqual([port, proxyPort])
})

test('an interface that does not exist is refused', async () => {
  await expect(serve({ interfaceName: 'absent0' })).rejects.toMatchObject({ code: 'no-such-interface', exitCode: 2 })
})

test.each([
  ['EACCES', 'port-not-permitted', /sudo.*setcap cap_net_bind_service.*--dhcp-port/],
  ['EADDRNOTAVAIL', 'no-such-address', /--bind-address/],
])('a bind that fails with %s has its own remedy', (cause, code, hint) => {
  const listener = { service: 'DHCP', protocol: 'udp', address: '192.0.2.1', port: 67, flag: '--dhcp-port' } as const
  expect(listenError({ ...listener, cause: { code: cause } })).toMatchObject({
    code,
    hint: expect.stringMatching(hint),
  })
})
