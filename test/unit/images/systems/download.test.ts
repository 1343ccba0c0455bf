import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { gzipSync } from 'node:zlib'
import { LIVE_FILES } from '../../../../src/images/systems/live.ts'
import { sha256 } from '../../../support/oci.ts'
import { mbrDisk, MIB, systemCache } from '../../../support/raw-disk.ts'

const [first, second] = [mbrDisk(MIB, 1), mbrDisk(MIB, 2)]
let cache, server, base, requests, answer
beforeEach(async () => {
  cache = await systemCache()
  requests = []
  server = createServer((request, response) => answer(request, response, requests.push(request.headers)))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  base = `http://127.0.0.1:${server.address().port}`
})
afterEach(async () => {
  stop()
  await cache[Symbol.asyncDispose]()
})

const stop = () => server.close().closeAllConnections()
const content = async (reference, options = {}) =>
  sha256(await cache.installed(await cache.prepare(reference, options)))
const breakOff = (response, headers) =>
  response.writeHead(200, headers).write(first.subarray(0, 600_000), () => response.socket.end())
const sendRest = (request, response, body, headers) => {
  const start = Number(/\d+/.exec(request.headers.range ?? '0')![0])
  const range = start ? { 'content-range': `bytes ${start}-${body.length - 1}/${body.length}` } : {}
  response.writeHead(start ? 206 : 200, { ...headers, ...range }).end(body.subarray(start))
}

test('a download of unknown size follows a redirect, and goes on where it broke', async () => {
  answer = (request, response, count) => {
    if (request.url === '/a') response.writeHead(302, { location: '/b' }).end()
    else if (count === 2) breakOff(response, { etag: '"1"' })
    else sendRest(request, response, first, { etag: '"1"' })
  }
  expect(await content(`${base}/a`)).toBe(sha256(first))
  expect(requests.at(-1)).toMatchObject({ range: expect.stringMatching(/^bytes=[1-9]\d*-$/), 'if-range': '"1"' })
})

test.each([
  ['ignores If-Range', { etag: '"1"' }, { etag: '"2"' }],
  ['has only weak ETags', { etag: 'W/"1"' }, { etag: 'W/"1"' }],
  ['has no validator', {}, {}],
])('two versions of a file are never joined, though the server %s', async (_, before, after) => {
  const shorter = mbrDisk(MIB / 2, 3)
  answer = (request, response, count) =>
    count === 1 ? breakOff(response, before) : sendRest(request, response, shorter, after)
  expect(await content(`${base}/a`)).toBe(sha256(shorter))
})

test.each([
  ['etag', 'if-none-match', '"1"', '"2"'],
  ['last-modified', 'if-modified-since', 'Tue, 02 Jun 2026 00:00:00 GMT', 'Mon, 01 Jun 2026 00:00:00 GMT'],
])('%s tells whether a URL must be fetched again', async (name, condition, old, changed) => {
  let [body, validator] = [first, old]
  answer = ({ headers }, response) => {
    const isSame =
      name === 'etag' ? headers[condition] === validator : Date.parse(headers[condition]) >= Date.parse(validator)
    response.writeHead(isSame ? 304 : 200, { [name]: validator }).end(isSame ? undefined : body)
  }
  await cache.prepare(`${base}/a`)
  cache.progress.length = 0
  expect(await content(`${base}/a`)).toBe(sha256(first))
  expect([requests[1][condition], cache.progress]).toEqual([old, []])
  ;[body, validator] = [second, changed]
  expect(await content(`${base}/a`)).toBe(sha256(second))
})

test('without a validator a URL is fetched each time, unless a checksum pins it', async () => {
  answer = (_, response, count) => response.end(count === 1 ? first : second)
  expect(await content(`${base}/a`, { checksum: sha256(first) })).toBe(sha256(first))
  expect(await content(`${base}/a`, { checksum: sha256(first) })).toBe(sha256(first))
  expect(await content(`${base}/a`)).toBe(sha256(second))
})

test('the cached copy stands in for a host that is down, but not for another checksum', async () => {
  answer = (_, response) => response.end(first)
  await cache.prepare(`${base}/a`)
  stop()
  expect(await content(`${base}/a`)).toBe(sha256(first))
  expect(cache.progress.at(-1)).toMatch(/^using the cached copy: connection to/)
  await expect(cache.prepare(`${base}/a`, { checksum: sha256(second) })).rejects.toMatchObject({
    code: 'unreachable',
    exitCode: 1,
  })
})

test("a 404 is final, and the error leaves out the URL's query", async () => {
  answer = (_, response) => response.writeHead(404).end()
  const message = `image ${base}/a: ${new URL(base).host} answered HTTP 404`
  await expect(cache.prepare(`${base}/a?signature=secret`)).rejects.toMatchObject({ exitCode: 2, message })
})

test('HTTP_PROXY is used', async () => {
  answer = (request, response) => response.end(request.url === 'http://images.invalid/a' ? first : '')
  const { env } = process
  process.env = { HTTP_PROXY: base }
  try {
    expect(await content('http://images.invalid/a')).toBe(sha256(first))
  } finally {
    process.env = env
  }
})

describe('a catalogue name', () => {
  const files = {}
  const mirrored = () => ({ mirrors: { fcos: base, debian: base } })
  beforeEach(() => {
    answer = ({ url }, response) => response.writeHead(files[url] ? 200 : 404).end(files[url])
  })
  function publishFcos(release) {
    const parts = ['kernel', 'initramfs', 'rootfs'].map((part) => {
      files[`/${part}`] = Buffer.from(`${part} ${release}`)
      return [part, { location: `${base}/${part}`, sha256: sha256(files[`/${part}`]).slice(7) }]
    })
    const metal = { release, formats: { pxe: Object.fromEntries(parts) } }
    files['/streams/stable.json'] = JSON.stringify({ architectures: { x86_64: { artifacts: { metal } } } })
  }

  test('keeps its files, fetches each version once, and works when the upstream is down', async () => {
    publishFcos('44.20260802.3.1')
    const old = await cache.prepare('fcos:stable', mirrored())
    expect(old).toMatchObject({ method: 'fcos', version: '44.20260802.3.1', provisioner: 'ignition' })
    expect([await cache.prepare('fcos:stable', mirrored()), requests.length]).toEqual([old, 5])
    publishFcos('44.20260901.3.0')
    const newer = await cache.prepare('fcos:stable', mirrored())
    expect(await readFile(await cache.file(old.id, LIVE_FILES.rootfs), 'utf8')).toBe('rootfs 44.20260802.3.1')
    expect(await readFile(await cache.file(newer.id, LIVE_FILES.rootfs), 'utf8')).toBe('rootfs 44.20260901.3.0')
    expect(await cache.file(newer.id, 'disk.img.gz')).toBeUndefined()
    stop()
    expect(await cache.prepare('fcos:stable', mirrored())).toEqual(newer)
  })

  test('is refused, for now, when a file is not what its publisher lists', async () => {
    publishFcos('44.20260802.3.1')
    files['/rootfs'] = 'something else'
    await expect(cache.prepare('fcos:stable', mirrored())).rejects.toMatchObject({
      code: 'checksum-mismatch',
      exitCode: 1,
    })
  })

  test("gives a disk image, once that matches the publisher's checksum", async () => {
    const [folder, name] = ['/trixie/20260101-1', 'debian-13-generic-amd64-20260101-1.tar.xz']
    const digest = Buffer.from(await crypto.subtle.digest('SHA-512', gzipSync(first))).toString('hex')
    Object.assign(files, { [`${folder}/SHA512SUMS`]: `${digest}  ${name}\n`, [`${folder}/${name}`]: gzipSync(second) })
    await expect(cache.prepare('debian:13@20260101-1', mirrored())).rejects.toMatchObject({ code: 'checksum-mismatch' })
    files[`${folder}/${name}`] = gzipSync(first)
    const system = await cache.prepare('debian:13@20260101-1', mirrored())
    expect(system).toMatchObject({ method: 'image', version: '20260101-1', provisioner: 'cloud-init' })
    expect(sha256(await cache.installed(system))).toBe(sha256(first))
  })
})
