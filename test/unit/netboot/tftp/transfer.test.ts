import { randomBytes } from 'node:crypto'
import { readFile, truncate } from 'node:fs/promises'
import { promisify } from 'node:util'
import fc from 'fast-check'
import tftp from 'tftp'
import { until } from '../../../support/wait.ts'
import { ack, connect, error, rrq, serveFiles } from './scripted-client.ts'

const kernel = randomBytes(200_000)

test.each([0, 1, 1467, 1468, 44 * 1468, 88 * 1468, 1_000_000])('the tftp package fetches %i bytes', async (size) => {
  const file = randomBytes(size)
  await using server = await serveFiles({ file })
  const client = tftp.createClient({ host: '127.0.0.1', port: server.port })
  await promisify(client.get.bind(client))('file', server.dir.join('copy'))
  expect((await readFile(server.dir.join('copy'))).equals(file)).toBe(true)
  expect(await server.event('sent')).toMatchObject({ level: 'info', bytes: size, machine: 'n1', address: '127.0.0.1' })
  await server.filesClosed()
})

test('any content arrives intact at any block size and window, as octets or as netascii', async () => {
  const rendered = { kind: 'bytes', bytes: Buffer.alloc(0) }
  await using server = await serveFiles({ rendered })
  const text = fc.array(fc.constantFrom(10, 13, 0, 65, 255), { minLength: 1, maxLength: 40 })
  const inputs = [text, fc.nat(300), fc.integer({ min: 8, max: 2000 }), fc.integer({ min: 1, max: 20 })] as const
  const property = fc.asyncProperty(...inputs, fc.boolean(), async (pattern, halves, blksize, windowsize, isText) => {
    rendered.bytes = Buffer.alloc(Math.floor((halves * blksize) / 2), Buffer.from(pattern))
    const converted = [...rendered.bytes].flatMap((byte) => (byte === 10 ? [13, 10] : byte === 13 ? [13, 0] : [byte]))
    await using client = await connect(server)
    const mode = isText ? 'NetASCII' : 'octet'
    const { bytes } = await client.download('rendered', { options: { blksize, windowsize }, mode })
    return bytes.equals(isText ? Buffer.from(converted) : rendered.bytes)
  })
  await fc.assert(property, { seed: 1350, numRuns: 40 })
}, 30_000)

test('block numbers wrap from 65535 to 0', async () => {
  const file = randomBytes(8 * 66_000 + 3)
  await using server = await serveFiles({ file })
  await using client = await connect(server)
  const { bytes } = await client.download('file', { options: { blksize: 8, windowsize: 50 } })
  expect(bytes.equals(file)).toBe(true)
}, 30_000)

test('a duplicated ACK does not make the server repeat a block', async () => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  const copies = (nth: number) => (nth === 3 ? 2 : 1)
  expect(await client.download('kernel', { options: { timeout: 5 }, copies })).toMatchObject({ packets: 391 })
})

test('a duplicated block in a window costs one window at most', async () => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  const copies = (nth: number) => (nth === 3 ? 2 : 1)
  const { bytes, packets } = await client.download('kernel', { options: { windowsize: 8, timeout: 5 }, copies })
  expect(bytes.equals(kernel)).toBe(true)
  expect(packets).toBeLessThanOrEqual(391 + 8)
})

test.each([1, 8])('a transfer with window %i survives losing one packet in a hundred', async (windowsize) => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  const copies = (nth: number) => (nth % 100 === 0 ? 0 : 1)
  const { bytes, packets } = await client.download('kernel', { options: { windowsize }, copies })
  expect(bytes.equals(kernel)).toBe(true)
  expect(packets).toBeLessThan(500)
})

test.each([0, 2])('a window restarts at once when the client reports a gap after block %i', async (block) => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  await client.ask(rrq('kernel', { windowsize: 4, timeout: 60 }))
  client.send(ack(0))
  expect(await client.blocks(4)).toEqual([1, 2, 3, 4])
  client.send(ack(block))
  expect(await client.blocks(4)).toEqual([1, 2, 3, 4].map((offset) => block + offset))
})

test('an ACK of a block that was never sent is ignored', async () => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  await client.ask(rrq('kernel'))
  client.send(ack(9))
  client.send(ack(1))
  expect(await client.blocks(1)).toEqual([2])
})

test('a lost OACK is sent again, after the interval that the client chose', async () => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  await client.ask(rrq('kernel', { timeout: 2 }))
  expect(await client.poll(1400)).toBeUndefined()
  expect((await client.next()).options).toEqual({ timeout: 2 })
})

test('a client that goes silent is given up, and the log says how far it got', async () => {
  await using server = await serveFiles({ kernel }, { limits: { stallMs: 500 } })
  await using client = await connect(server)
  await client.ask(rrq('kernel'))
  client.send(ack(1))
  const { message, level } = await server.event('stalled')
  expect(level).toBe('warn')
  expect(message).toMatch(/^kernel stopped after 512 of 200000 bytes: no acknowledgement of block 2 in \ds$/)
  await server.filesClosed()
})

test("a client's error ends the transfer, and its text cannot forge a log line", async () => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  await client.ask(rrq('kernel'))
  client.send(error(3, 'full\nready'))
  expect((await server.event('aborted')).message).toContain('the client sent error 3 "full\\x0aready"')
})

test('a file that shrinks ends in an error, never in a short download', async () => {
  await using server = await serveFiles({ kernel })
  await using client = await connect(server)
  const first = await client.ask(rrq('kernel', { tsize: 0 }))
  await truncate(server.dir.join('kernel'), 100)
  client.send(ack(0))
  expect([first.options.tsize, (await client.next()).error]).toEqual([200_000, 0])
  expect((await server.event('read-failed')).message).toContain('shrank')
  await server.filesClosed()
})

test.each([false, true])('100 clients download at once (single port: %s)', async (singlePort) => {
  const file = randomBytes(10_000)
  await using server = await serveFiles({ file }, { singlePort })
  const downloads = Array.from({ length: 100 }, async () => {
    await using client = await connect(server)
    return (await client.download('file')).bytes.equals(file)
  })
  expect(await Promise.all(downloads)).not.toContain(false)
  await until('every transfer to be logged', () => server.events.length === 100)
  await server.filesClosed()
})
