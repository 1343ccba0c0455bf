import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { truncate, writeFile } from 'node:fs/promises'
import { Agent, request } from 'node:http'
import { connect } from 'node:net'
import { buffer, text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { startHttpServer } from '../../../../src/net/http/server.ts'
import { bootFileHandler } from '../../../../src/netboot/boot-files.ts'
import { fileFixture, withServer } from '../../../support/file-server.ts'
import { until } from '../../../support/wait.ts'

const kernel = randomBytes(1_500_000)
const HUGE_BYTES = 64 * 2 ** 20
const GET_HUGE = 'GET /huge HTTP/1.1\r\nConnection: close\r\n\r\n'
const LOOPBACK = { bindAddress: '127.0.0.1', port: 0, trustedProxies: [] }

async function serveFiles(entries: Record<string, any> = {}, options = {}) {
  const fixture = await fileFixture({ huge: '', digits: '0123456789', ...entries })
  await truncate(fixture.dir.join('huge'), HUGE_BYTES)
  const handle = bootFileHandler(fixture.resolve, fixture.report)
  const server = await startHttpServer({ ...LOOPBACK, handle, report: fixture.report, ...options })
  const to = { host: '127.0.0.1', port: server.port }
  return {
    ...withServer(fixture, server),
    async fetch(path: string, extra = {}) {
      const sent = request({ ...to, path, agent: false, ...extra }).end()
      const [response] = await once(sent, 'response')
      const { statusCode: status, headers } = response
      return { status, headers, body: await buffer(response), reused: sent.reusedSocket }
    },
    /** A connection that has sent these bytes, and reads only when the test does. */
    raw(bytes: string) {
      const socket = connect(to).on('error', () => {})
      socket.write(bytes)
      return socket
    },
  }
}

test.each([
  ['/ipxe.efi', 'application/efi', kernel],
  ['/empty', 'application/octet-stream', Buffer.alloc(0)],
  ['/boot.ipxe', 'text/x-test', Buffer.from('#!ipxe\n')],
])('HEAD and GET of %s agree, state the length and share a connection', async (path, type, content) => {
  const rendered = { kind: 'bytes', bytes: content, contentType: type }
  await using server = await serveFiles({ 'ipxe.efi': kernel, empty: '', 'boot.ipxe': rendered })
  const agent = new Agent({ keepAlive: true })
  const head = await server.fetch(path, { agent, method: 'HEAD' })
  const get = await server.fetch(path, { agent })
  const headers = { 'content-length': String(content.length), 'content-type': type }
  for (const reply of [head, get]) expect(reply).toMatchObject({ status: 200, headers })
  expect([get.reused, get.body.equals(content), get.headers['transfer-encoding']]).toEqual([true, true, undefined])
  expect(await server.event('sent')).toMatchObject({ service: 'http', bytes: content.length, machine: 'n1' })
  expect(server.events.map(({ type }) => type).sort((a, b) => a.localeCompare(b))).toEqual(['probe', 'sent'])
  await server.filesClosed()
})

test.each(['/a//b.efi', '//a/b.efi', '/a\\b.efi', '/%61/./b.efi/?x=/y', 'http://boot.test/a/b.efi'])(
  '%s is answered in place, with no redirect',
  async (path) => {
    await using server = await serveFiles({ 'a/b.efi': 'loader' })
    expect(await server.fetch(path)).toMatchObject({ status: 200, body: Buffer.from('loader') })
  },
)

test.each(['/../a', '/%2e%2e/a', '/a/..%5c..%5cb', '/a%00'])('%s never reaches the resolver', async (path) => {
  await using server = await serveFiles()
  expect((await server.fetch(`${path}?token=hunter2`)).status).toBe(404)
  expect(server.requests).toEqual([])
  expect((await server.event('bad-path')).message).not.toContain('hunter2')
})

test.each([
  ['bytes=2-4', 206, '234', 'bytes 2-4/10'],
  ['bytes=7-', 206, '789', 'bytes 7-9/10'],
  ['bytes=-2', 206, '89', 'bytes 8-9/10'],
  ['bytes=-50', 206, '0123456789', 'bytes 0-9/10'],
  ['bytes=8-99', 206, '89', 'bytes 8-9/10'],
  ['bytes=10-', 416, 'Range Not Satisfiable\n', 'bytes */10'],
  ['bytes=0-1,5-6', 200, '0123456789', undefined],
  ['bytes=x', 200, '0123456789', undefined],
  ['lines=1-2', 200, '0123456789', undefined],
])('Range: %s gets %i', async (range, ...expected) => {
  await using server = await serveFiles()
  const { status, body, headers } = await server.fetch('/digits', { headers: { range } })
  expect([status, body.toString(), headers['content-range']]).toEqual(expected)
})

test('If-Range resumes a file only while it is unchanged', async () => {
  await using server = await serveFiles()
  const headers = { range: 'bytes=5-', 'if-range': (await server.fetch('/digits')).headers.etag }
  expect((await server.fetch('/digits', { headers })).body.toString()).toBe('56789')
  await sleep(20)
  await writeFile(server.dir.join('digits'), 'abcdefghij')
  expect((await server.fetch('/digits', { headers })).body.toString()).toBe('abcdefghij')
})

test.each([
  ['GET', '/absent', 404, 'no-such-file', {}],
  ['HEAD', '/absent', 404, 'no-such-file', {}],
  ['GET', '/pending', 503, 'image-pending', { 'retry-after': '5' }],
  ['GET', '/broken', 500, 'template-error', {}],
  ['GET', '/vanished', 500, 'read-failed', {}],
  ['PUT', '/digits', 405, 'bad-method', { allow: 'GET, HEAD' }],
])('%s %s gets %i, with the reason only in the log', async (method, path, status, type, headers) => {
  await using server = await serveFiles({
    pending: { kind: 'pending', type: 'image-pending', reason: 'private' },
    broken: { kind: 'failed', type: 'template-error', reason: 'private' },
    vanished: { kind: 'file', path: '/nonexistent/private' },
  })
  const reply = await server.fetch(path, { method })
  expect(reply).toMatchObject({ status, headers: { ...headers, 'content-length': expect.any(String) } })
  expect(reply.body.toString()).not.toContain('private')
  await server.event(type)
})

test.each([
  [[], '192.0.2.7', '127.0.0.1'],
  [['10.0.0.0/8'], '192.0.2.7', '127.0.0.1'],
  [['127.0.0.1'], '192.0.2.66, 192.0.2.7', '192.0.2.7'],
  [['127.0.0.1', '10.0.0.0/8'], ['junk, 192.0.2.7:4711', '10.1.1.1'], '192.0.2.7'],
  [['127.0.0.0/8'], '::ffff:192.0.2.7', '192.0.2.7'],
  [['127.0.0.1'], '', '127.0.0.1'],
  [['127.0.0.1'], '192.0.2.66, unknown', undefined],
])('trusting %j, X-Forwarded-For %j names %s', async (trustedProxies, forwardedFor, client) => {
  await using server = await serveFiles({}, { trustedProxies })
  const { status } = await server.fetch('/digits', { headers: { 'x-forwarded-for': forwardedFor } })
  expect([status, server.requests[0]?.clientAddress]).toEqual([client ? 200 : 400, client])
})

test.each(['proxy.test', '10.0.0.0/33', '10.0.0.0/', '10.1'])('trusted proxy %s is refused', async (entry) => {
  const options = { ...LOOPBACK, trustedProxies: [entry], handle: async () => {}, report() {} }
  await expect(startHttpServer(options)).rejects.toMatchObject({ code: 'bad-trusted-proxy', exitCode: 2 })
})

test('pipelined requests are answered in order, also after the client has shut its side', async () => {
  await using server = await serveFiles({ a: 'first', b: 'second' })
  const socket = server.raw('GET /a HTTP/1.1\r\n\r\nGET /b HTTP/1.1\r\n\r\n').end()
  expect(await text(socket)).toMatch(/^HTTP\/1.1 200.*firstHTTP\/1.1 200.*second$/s)
})

test('a client that hangs up leaves no file open, not even for its pipelined requests', async () => {
  await using server = await serveFiles()
  const socket = server.raw('GET /huge HTTP/1.1\r\n\r\n'.repeat(5))
  await once(socket, 'readable')
  socket.destroy()
  expect((await server.event('aborted')).message).toMatch(/^huge stopped after \d+ of 67108864 bytes/)
  await server.filesClosed()
})

test('a client that never reads is cut off', async () => {
  await using server = await serveFiles({}, { limits: { idleMs: 300 } })
  const socket = server.raw(GET_HUGE)
  expect(await server.event('stalled')).toMatchObject({ level: 'warn' })
  await server.filesClosed()
  socket.destroy()
})

test('a slow download outlives every time limit while it advances', async () => {
  await using server = await serveFiles({}, { limits: { idleMs: 800, requestMs: 500 } })
  let received = 0
  for await (const chunk of server.raw(GET_HUGE)) {
    if (received >> 22 !== (received + chunk.length) >> 22) await sleep(130)
    received += chunk.length
  }
  expect(received).toBeGreaterThan(HUGE_BYTES)
}, 20_000)

test.each([
  ['that never ends', 'GET /digits HTTP/1.1\r\nHost', 408],
  ['that is not HTTP', '\x16\x03\x01 hello\r\n\r\n', 400],
  ['with oversized headers', `GET / HTTP/1.1\r\nA: ${'a'.repeat(20_000)}\r\n\r\n`, 431],
])('a request %s is refused', async (_what, bytes, status) => {
  await using server = await serveFiles({}, { limits: { requestMs: 300 } })
  expect(await text(server.raw(bytes))).toMatch(new RegExp(`^HTTP/1.1 ${status} .*Content-Length: 0`, 's'))
})

test('a file that shrinks breaks the connection instead of leaving the client waiting', async () => {
  await using server = await serveFiles()
  const socket = server.raw('GET /huge HTTP/1.1\r\n\r\n')
  await once(socket, 'readable')
  await truncate(server.dir.join('huge'), 10)
  expect((await buffer(socket)).length).toBeLessThan(HUGE_BYTES)
  expect((await server.event('read-failed')).message).toContain('shrank')
})

test('downloads stay intact while stalled clients wait, and a stop ends them all', async () => {
  await using server = await serveFiles({ kernel })
  const fetchMany = () => Promise.all(Array.from({ length: 8 }, () => server.fetch('/kernel')))
  const replies = await fetchMany()
  const stalled = Array.from({ length: 70 }, () => server.raw(GET_HUGE))
  await Promise.all(stalled.map((socket) => once(socket, 'readable')))
  replies.push(...(await fetchMany()))
  expect(replies.map(({ body }) => body.equals(kernel))).not.toContain(false)
  await server.stop()
  expect(server.openFiles()).toBe(0)
  for (const socket of stalled) socket.destroy()
}, 20_000)

test('connections over the limit for one address are closed until there is room', async () => {
  await using server = await serveFiles({}, { limits: { connectionsPerClient: 1 } })
  const first = server.raw('GET /digits HTTP/1.1\r\n\r\n')
  await once(first, 'readable')
  await expect(server.fetch('/digits')).rejects.toMatchObject({ code: 'ECONNRESET' })
  expect((await server.event('busy')).message).toContain('1 for one address')
  first.destroy()
  await until('a free slot', () => server.fetch('/digits').catch(() => undefined))
})

test('a handler that throws gives a 500 and a log line', async () => {
  await using server = await serveFiles({}, { handle: () => Promise.reject(new Error('broken route')) })
  expect((await server.fetch('/')).status).toBe(500)
  expect((await server.event('handler-failed')).message).toContain('broken route')
})

test('a taken port is named, with the flag that moves it', async () => {
  await using server = await serveFiles()
  const service = 'health'
  const second = startHttpServer({ ...LOOPBACK, port: server.port, service, handle: async () => {}, report() {} })
  await expect(second).rejects.toMatchObject({ code: 'port-in-use', hint: expect.stringContaining('--health-port') })
})
