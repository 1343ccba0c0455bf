import { randomBytes } from 'node:crypto'
import { tmpdir } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { parsePacket } from '../../../../src/netboot/tftp/packets.ts'
import { startTftpServer } from '../../../../src/netboot/tftp/server.ts'
import { ack, connect, error, rrq, serveFiles } from './scripted-client.ts'

const kernel = randomBytes(5000)

test.each([
  [
    { tsize: 0, blksize: 1468, windowsize: 4 },
    { tsize: 5000, blksize: 1388, windowsize: 4 },
  ],
  [
    { BLKSIZE: 1024, TimeOut: 3, TSize: 0 },
    { blksize: 1024, timeout: 3, tsize: 5000 },
  ],
  [{ windowsize: 65535, multicast: '' }, { windowsize: 64 }],
  [{ blksize: 7, timeout: 256, windowsize: 0, tsize: 0 }, { tsize: 5000 }],
  [{ blksize: '1e3', timeout: -1, constructor: 1 }, undefined],
])('options %j are answered with %j under a block limit of 1388', async (asked, answered) => {
  await using server = await serveFiles({ kernel }, { maxBlockSize: 1388 })
  await using client = await connect(server)
  expect((await client.ask(rrq('kernel', asked))).options).toEqual(answered)
})

test('netascii, whose size is not known in advance, is sent without tsize', async () => {
  await using server = await serveFiles({ menu: 'a\nb' })
  await using client = await connect(server)
  expect((await client.ask(rrq('menu', { tsize: 0 }, 'netascii'))).data.toString()).toBe('a\r\nb')
})

test.each([
  [8, 'User aborted the transfer', false],
  [0, 'TFTP Aborted', false],
  [8, '', true],
])('a size probe ended by error %i "%s" is no download and no failure', async (code, text, singlePort) => {
  await using server = await serveFiles({ kernel }, { singlePort })
  await using client = await connect(server)
  const options = { tsize: 0, blksize: 1468 }
  expect((await client.ask(rrq('kernel', options))).options.tsize).toBe(5000)
  client.send(error(code, text))
  expect((await client.download('kernel', { options })).bytes).toEqual(kernel)
  expect(await client.poll(1200)).toBeUndefined()
  expect(server.events.map(({ type, level, bytes }) => [type, level, bytes])).toEqual([
    ['probe', 'debug', undefined],
    ['sent', 'info', 5000],
  ])
  await server.filesClosed()
})

test.each([false, true])('an ACK that waited for a busy server draws no resend, single port %s', async (singlePort) => {
  await using server = await serveFiles({ kernel }, { singlePort })
  await using client = await connect(server)
  await client.download('kernel')
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600)
  expect(await client.poll(300)).toBeUndefined()
  expect(server.events.map(({ type }) => type)).toEqual(['sent'])
})

test.each(['efi/ipxe.efi\xff', '\\efi\\ipxe.efi', '/efi//ipxe.efi'])('%j names efi/ipxe.efi', async (name) => {
  await using server = await serveFiles({ 'efi/ipxe.efi': kernel })
  await using client = await connect(server)
  expect((await client.download(name)).bytes).toEqual(kernel)
  expect(server.requests).toEqual([
    { protocol: 'tftp', path: 'efi/ipxe.efi', clientAddress: '127.0.0.1', serverAddress: '127.0.0.1' },
  ])
})

test.each([
  ['vmlinuz', 1, 'no-such-file', 'warn'],
  ['autoexec.ipxe', 1, 'no-such-file', 'debug'],
  ['efi/revocations.efi', 1, 'no-such-file', 'debug'],
  ['..\\secret', 1, 'bad-path', 'warn'],
  ['broken', 0, 'template-error', 'error'],
  ['folder', 0, 'read-failed', 'error'],
])('%s gets error %i at once, with the reason only in the log', async (name, code, type, level) => {
  const broken = { kind: 'failed', type: 'template-error', reason: 'line 3 is wrong' }
  await using server = await serveFiles({ broken, folder: { kind: 'file', path: tmpdir() } })
  await using client = await connect(server)
  const reply = await client.ask(rrq(name))
  expect(reply.error).toBe(code)
  expect(reply.text).not.toMatch(/line 3|regular|not in/)
  expect(await server.event(type)).toMatchObject({ service: 'tftp', level })
})

test('a pending file gets silence, so that the repeated request succeeds', async () => {
  const entries: any = { loader: { kind: 'pending', type: 'image-pending', reason: 'still pulling' } }
  await using server = await serveFiles(entries)
  await using client = await connect(server)
  client.send(rrq('loader'))
  await server.event('image-pending')
  entries.loader = { kind: 'bytes', bytes: kernel }
  expect((await client.download('loader')).bytes).toEqual(kernel)
})

test('uploads and mail mode are refused', async () => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  expect((await client.ask(Buffer.from('\0\x02kernel\0octet\0'))).error).toBe(2)
  expect((await client.ask(rrq('kernel', {}, 'mail'))).error).toBe(4)
  expect(server.requests).toEqual([])
})

test('a repeated request starts no second transfer, even when it arrives late', async () => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  client.send(rrq('kernel'))
  await client.ask(rrq('kernel'))
  client.send(ack(1))
  await client.next()
  client.send(rrq('kernel'), server.port)
  await sleep(100)
  expect(server.requests).toHaveLength(1)
})

test('a client that restarts on the same port gets a new transfer', async () => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  const request = rrq('kernel', { timeout: 30 })
  await client.ask(request)
  client.send(ack(0))
  await client.next()
  await sleep(1100)
  expect((await client.ask(request)).options).toEqual({ timeout: 30 })
  expect((await server.event('aborted')).message).toContain('new request')
})

test.each([false, true])('packets from another port leave a transfer alone (single port: %s)', async (singlePort) => {
  await using server = await serveFiles({ kernel }, { singlePort })
  await using client = await connect(server)
  await using stranger = await connect(server)
  const { port } = await client.ask(rrq('kernel'))
  expect(port === server.port).toBe(singlePort)
  stranger.send(error(0, 'stop'), port)
  stranger.send(ack(1), port)
  expect((await stranger.poll(300))?.error).toBe(singlePort ? undefined : 5)
  client.send(ack(1))
  expect(await client.blocks(1)).toEqual([2])
})

test('short and damaged datagrams, to either port, harm neither the server nor a transfer', async () => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  await using stranger = await connect(server)
  const { port } = await client.ask(rrq('kernel', { timeout: 30 }))
  for (const bytes of [[], [0], [0, 4], [0, 5, 0], [0, 3, 0, 1], [9, 9, 9, 9]]) client.send(Buffer.from(bytes))
  const request = rrq('kernel', { blksize: 1468, tsize: 0, windowsize: 4 })
  for (let index = 0; index < request.length; index++) {
    stranger.send(request.subarray(0, index), server.port)
    stranger.send(Buffer.from(request).fill(0xff, index, index + 1), server.port)
    stranger.send(request.subarray(0, index), port)
  }
  client.send(ack(0))
  expect(await client.blocks(1)).toEqual([1])
  await using later = await connect(server)
  expect((await later.download('kernel')).bytes).toEqual(kernel)
})

test('any datagram parses to a packet or a reason', () => {
  const kinds = ['read', 'write', 'ack', 'error', 'invalid']
  const parses = (opcode: number, rest: number[]) => kinds.includes(parsePacket(Buffer.of(0, opcode, ...rest)).kind)
  fc.assert(fc.property(fc.nat(7), fc.array(fc.oneof(fc.constant(0), fc.nat(255))), parses), { seed: 1, numRuns: 2000 })
})

test.each([
  [{ transfers: 1 }, '1 in all'],
  [{ transfersPerClient: 1 }, '1 for one address'],
])('a request over the limit %j is put off until there is room', async (limits, named) => {
  await using server = await serveFiles({ kernel }, { limits })
  await using first = await connect(server)
  await using second = await connect(server)
  await first.ask(rrq('kernel'))
  second.send(rrq('kernel'))
  expect((await server.event('busy')).message).toContain(named)
  first.send(error(0, 'closed'))
  await server.filesClosed()
  await sleep(50)
  expect((await second.download('kernel')).bytes).toEqual(kernel)
})

test('replies come from the address that was asked', async () => {
  await using server = await serveFiles({ kernel }, { bindAddress: '127.0.0.2' })
  await using client = await connect(server, '127.0.0.2')
  expect((await client.ask(rrq('kernel'))).address).toBe('127.0.0.2')
})

test('shutting down tells the clients and closes their files', async () => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  await client.ask(rrq('kernel'))
  expect(server.openFiles()).toBe(1)
  await server.stop()
  expect((await client.next()).error).toBe(0)
  expect(server.openFiles()).toBe(0)
})

test('a taken port is named, with the flag that moves it', async () => {
  await using server = await serveFiles({})
  const failure = { code: 'port-in-use', hint: expect.stringContaining('--tftp-port') }
  const { resolve, report, port } = server
  await expect(startTftpServer({ bindAddress: '127.0.0.1', port, resolve, report })).rejects.toMatchObject(failure)
})
