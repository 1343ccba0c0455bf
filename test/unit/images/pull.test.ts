import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { chmod, readdir, readFile, rm, truncate } from 'node:fs/promises'
import { join } from 'node:path'
import { ImageCache } from '../../../src/images/cache.ts'
import { pullImage } from '../../../src/images/pull.ts'
import { parseImageReference } from '../../../src/images/reference.ts'
import { parseChallenges } from '../../../src/images/registry-auth.ts'
import { HttpClient } from '../../../src/net/http/client.ts'
import { isLocalHost, proxyFor } from '../../../src/net/http/proxy.ts'
import { tempDir, writeTree } from '../../support/files.ts'
import { basicHeader, memoryRegistry, pullSecret, requireBasic, serveHttp } from '../../support/memory-registry.ts'
import { Blobs, forPlatform, writeOciLayout } from '../../support/oci.ts'

const kernel = randomBytes(100_000)
let dir, cache, registry, image

beforeEach(async () => {
  dir = await tempDir()
  cache = new ImageCache(dir.join('cache'))
  registry = await memoryRegistry()
  image = await registry.publish('v1', { kernel })
})
afterEach(async () => {
  for (const each of [registry, cache, dir]) await each[Symbol.asyncDispose]()
})

function pull(reference = image.reference, { architecture = 'amd64', into = cache, ...options }: any = {}) {
  const env = { DOCKER_CONFIG: dir.path, PATH: `${dir.path}:${process.env.PATH}` }
  const request = { image: parseImageReference(reference) as any, architecture }
  return pullImage(into, request, { env, retryMs: 1, ...options })
}
const kernelOf = async (pulling) => readFile(join((await pulling).root, 'kernel'))
const dockerConfig = (config) => writeTree(dir.path, { 'config.json': JSON.stringify(config) })

describe('manifests', () => {
  test('an unchanged tag costs one HEAD, and a cached digest no request at all', async () => {
    const pinned = `${image.reference}@${image.digest}`
    expect(await pull()).toMatchObject({ digest: image.digest, size: kernel.length, fetched: true })
    expect(await pull(pinned)).toMatchObject({ fetched: false })
    registry.requests.length = 0
    await pull()
    await pull(pinned)
    expect(registry.requests.map(({ method }) => method)).toEqual(['HEAD'])
  })

  test('nested indexes lead to the architecture asked for, or say what there is', async () => {
    const { blobs } = registry
    const of = async (architecture, os = 'linux') =>
      forPlatform(await blobs.diskImage({ kernel: `${os} ${architecture}` }, architecture), architecture, os)
    const inner = blobs.index([await of('unknown', 'unknown'), await of('arm64')])
    registry.tags.set('v1', blobs.index([await of('amd64', 'windows'), inner, await of('amd64')]))
    expect(String(await kernelOf(pull()))).toBe('linux amd64')
    expect(String(await kernelOf(pull(image.reference, { architecture: 'arm64' })))).toBe('linux arm64')
    registry.tags.set('v1', inner)
    await expect(pull()).rejects.toThrow(/no image for linux\/amd64, only for linux\/arm64$/)
  })

  test('a lone image of another architecture is taken, with a warning', async () => {
    expect((await pull(image.reference, { architecture: 'arm64' })).warnings).toEqual(['it is marked amd64, not arm64'])
  })

  test.each([
    [() => ({ schemaVersion: 1 }), /schema 1/],
    [() => Buffer.from('<html>'), /not a JSON object/],
    [() => Buffer.alloc(5 * 2 ** 20), /over the limit/],
    [() => ({ layers: [{ ...image.layer, digest: 'sha256:../../x' }] }), /no sha256 or sha512 digest/],
    [() => ({ layers: [{ ...image.layer, size: -1 }] }), /no valid size/],
    [() => ({ layers: [{ ...image.layer, size: 2 ** 40 }] }), /over 256 GiB/],
    [() => ({ layers: [{ ...image.layer, mediaType: 'text/plain' }] }), /not a tar archive/],
  ])('bad manifest %# is refused', async (make, fault) => {
    registry.tags.set('v1', registry.blobs.add('', make()))
    await expect(pull()).rejects.toThrow(fault)
  })

  test('an unknown tag is named', async () => {
    await expect(pull(`${image.reference}0`)).rejects.toThrow(/has no manifest v10 in team\/boot/)
  })

  test('a layout gives its only image, a named one, or the list of its tags', async () => {
    await writeOciLayout(dir.join('one'), { kernel }, { tag: 'v7' })
    expect(await kernelOf(pull(`oci:${dir.join('one')}`))).toEqual(kernel)
    const blobs = new Blobs()
    const b = forPlatform(await blobs.diskImage({ kernel: 'b' }), 'amd64')
    await blobs.writeLayout(dir.path, { a: await blobs.diskImage({ kernel: 'a' }), b })
    expect(String(await kernelOf(pull(`oci:${dir.path}:b`)))).toBe('b')
    await expect(pull(`oci:${dir.path}`)).rejects.toMatchObject({ hint: expect.stringContaining('one of a, b') })
    await expect(pull(`oci:${dir.join('none')}`)).rejects.toThrow(/not an OCI layout/)
  })
})

describe('damage', () => {
  test.each([
    ['a changed layer', () => image.layer, (bytes) => Buffer.from(bytes).fill(7, 50, 60), /does not match its digest/],
    ['a longer layer', () => image.layer, (bytes) => Buffer.concat([bytes, bytes]), /sent more than/],
    ['a shorter layer', () => image.layer, (bytes) => bytes.subarray(0, 10), /sent 10 of/],
    ['a changed manifest', () => image, (bytes) => Buffer.from(`${bytes} `), /does not match its digest/],
    ['a changed config', () => registry.blobs.json(image).config, () => Buffer.from('{}'), /has 2 bytes instead/],
  ])('%s leaves nothing in the cache', async (_, part, damage, fault) => {
    const { digest } = part()
    registry.blobs.set(digest, damage(registry.blobs.get(digest)))
    await expect(pull()).rejects.toThrow(fault)
    const left = await readdir(cache.path, { recursive: true })
    expect(left.filter((name) => !/^work(\/[^/]+(\/holds)?)?$/.test(name))).toEqual([])
  })

  test.each([rm, truncate])('a cached copy that suffered %p is replaced', async (damage) => {
    await damage(join((await pull()).root, 'kernel'))
    expect(await kernelOf(pull())).toEqual(kernel)
  })

  test('two users of one cache may pull the same image at once', async () => {
    await using other = new ImageCache(dir.join('cache'))
    const pulls = [pull(), pull(image.reference, { into: other })]
    expect(await Promise.all(pulls.map(kernelOf))).toEqual([kernel, kernel])
    expect(await cache.digests()).toEqual([image.digest])
  })
})

describe('transfers', () => {
  test.each([true, false])('a stalled layer is resumed (the registry honours ranges: %s)', async (ranges) => {
    registry.stall(image.layer)
    const stall = registry.intercept
    registry.intercept = (request, response) =>
      request.headers.range ? !ranges && response.end(registry.blobs.get(image.layer.digest)) : stall(request, response)
    expect(await kernelOf(pull(image.reference, { stallMs: 1000 }))).toEqual(kernel)
    const asked = registry.requestsFor(image.layer).map(({ headers }) => headers.range)
    expect(asked).toEqual([undefined, `bytes=${image.layer.size >> 1}-`])
  })

  test('a registry that dies in mid-layer leaves no half image, and the pull succeeds once it is back', async () => {
    const { port } = registry.server.address()
    const half = registry.blobs.get(image.layer.digest).subarray(0, image.layer.size >> 1)
    registry.intercept = (request, response) =>
      request.url.endsWith(image.layer.digest) && (response.write(half, registry.stop), true)
    await expect(pull()).rejects.toThrow(registry.host)
    expect(registry.requestsFor(image.layer)).toHaveLength(1)
    const left = await readdir(cache.path, { recursive: true })
    expect(left.filter((name) => !/^work(\/[^/]+(\/holds)?)?$/.test(name))).toEqual([])

    registry.intercept = undefined
    await once(registry.server.listen(port, '127.0.0.1'), 'listening')
    expect(await kernelOf(pull())).toEqual(kernel)
  })

  test('passing faults are retried, and lasting ones given up on', async () => {
    registry.intercept = (_, response) => response.writeHead(503).end()
    await expect(pull()).rejects.toThrow(/HTTP 503/)
    expect(registry.requests).toHaveLength(4)
    registry.intercept = (request) => registry.requests.length % 2 === 0 && request.socket.destroy()
    expect(await kernelOf(pull())).toEqual(kernel)
  })

  test('a redirect to another origin gets no credentials, not even by asking', async () => {
    let asks = true
    await using storage = await serveHttp((request, response) =>
      asks
        ? response.writeHead(401, { 'www-authenticate': `Bearer realm="http://${storage.host}/token"` }).end()
        : response.end(registry.blobs.get(request.url.slice(1))),
    )
    registry.intercept = (request, response) =>
      requireBasic('me:pw')(request, response) ||
      (request.url.includes('/blobs/') &&
        response.writeHead(307, { location: `http://${storage.host}/${request.url.split('/').at(-1)}` }).end())
    await dockerConfig({ auths: { [registry.host]: { auth: btoa('me:pw') } } })
    await expect(pull()).rejects.toThrow(`${storage.host} answered HTTP 401`)
    asks = false
    expect(await kernelOf(pull())).toEqual(kernel)
    expect(storage.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined, undefined])
  })

  test('a redirect loop ends', async () => {
    registry.intercept = (request, response) => response.writeHead(302, { location: request.url }).end()
    await expect(pull()).rejects.toThrow(/redirects more than 10 times/)
  })

  test('a public registry is asked through the proxy, and only ever by HTTPS', async () => {
    await using proxy = await serveHttp((_, response) => response.end())
    const tunnels = new Set()
    proxy.server.on('connect', (request, socket) => {
      tunnels.add(`${request.url} ${request.headers['proxy-authorization']}`)
      socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n')
    })
    const env = { HTTPS_PROXY: `http://me:pw@${proxy.host}`, HTTP_PROXY: proxy.host }
    await expect(pull('registry.invalid/boot', { env })).rejects.toThrow(/registry.invalid \(through the proxy\)/)
    expect([...tunnels]).toEqual([`registry.invalid:443 ${basicHeader('me:pw')}`])
    expect(proxy.requests).toEqual([])
  })

  test('plain HTTP goes to the proxy without a tunnel', async () => {
    await using proxy = await serveHttp((_, response) => response.end())
    await using http = new HttpClient({ env: { http_proxy: proxy.host } })
    await (await http.request(new URL('http://files.invalid/a'))).discard()
    expect(proxy.requests.map(({ url }) => url)).toEqual(['http://files.invalid/a'])
  })

  test.each([
    ['a.example.com', 'example.com', false],
    ['a.example.com', 'x, .EXAMPLE.com', false],
    ['badexample.com', 'example.com', true],
    ['example.com:5000', 'example.com:443', true],
    ['10.1.2.3:5000', '10.0.0.0/8', false],
    ['[fd00::1]', 'fd00::1', false],
    ['example.com', '*', false],
    ['localhost', '', false],
  ])('%s with NO_PROXY=%s uses the proxy: %s', (host, rules, proxied) => {
    expect(proxyFor(new URL(`https://${host}`), { HTTPS_PROXY: 'p:1', no_proxy: rules }) !== undefined).toBe(proxied)
  })

  test('only localhost and private addresses may do without TLS', () => {
    const local = ['localhost', '127.0.0.2', '[::1]', '10.0.0.1', '172.31.0.1', '192.168.1.1', '[fd00::1]']
    const others = ['172.32.0.1', '192.0.2.1', '10.0.0.1.example.com', 'registry.local', '[2001:db8::1]']
    expect([...local, ...others].filter((host) => isLocalHost(new URL(`https://${host}`)))).toEqual(local)
  })
})

describe('logins', () => {
  /** Tokens last for one request, so every pull also renews them. */
  function requireToken(isAllowed, realm = `http://${registry.host}/token`) {
    const tokens = new Set(['Bearer fixed'])
    registry.intercept = (request, response) => {
      if (request.url.startsWith('/token')) {
        const query = new URLSearchParams(request.body || request.url.split('?')[1])
        const isScoped = query.get('scope') === 'repository:team/boot:pull' && query.get('service') === 'a,b'
        if (!isScoped || !isAllowed(request, query)) return response.writeHead(401).end()
        const token = randomBytes(8).toString('hex')
        tokens.add(`Bearer ${token}`)
        return response.end(JSON.stringify(request.body ? { access_token: token } : { token }))
      }
      if (request.headers.authorization === 'Bearer fixed' || tokens.delete(request.headers.authorization)) return false
      return response.writeHead(401, { 'www-authenticate': `Bearer realm="${realm}",service="a,b"` }).end()
    }
  }
  const byPassword = (request) => request.headers.authorization === basicHeader('me:p:w')
  const byRefreshToken = (request, query) => request.method === 'POST' && query.get('refresh_token') === 'refresh'

  test.each([
    ['nothing', (request) => !request.headers.authorization, {}],
    ['nothing, when the login has expired', (request) => !request.headers.authorization, { auth: btoa('me:old') }],
    ['an auth field', byPassword, { auth: btoa('me:p:w') }],
    ['a username and password', byPassword, { username: 'me', password: 'p:w' }],
    ['an identity token', byRefreshToken, { auth: btoa('me:'), identitytoken: 'refresh' }],
    ['a registry token', () => false, { registrytoken: 'fixed' }],
  ])('a token service accepts %s', async (_, isAllowed, entry) => {
    requireToken(isAllowed)
    await dockerConfig({ auths: { [`https://${registry.host}/v1/`]: entry } })
    expect(await kernelOf(pull())).toEqual(kernel)
  })

  test.each([
    ['credHelpers', byPassword, { Username: 'me', Secret: 'p:w' }],
    ['credsStore', byRefreshToken, { Username: '<token>', Secret: 'refresh' }],
  ])('a helper named in %s is asked', async (key, isAllowed, answer) => {
    requireToken(isAllowed)
    const script = `#!/bin/sh\n[ "$1 $(cat)" = "get ${registry.host}" ] && echo '${JSON.stringify(answer)}'\n`
    await writeTree(dir.path, { 'docker-credential-test': script })
    await chmod(dir.join('docker-credential-test'), 0o755)
    await dockerConfig({ [key]: key === 'credsStore' ? 'test' : { [registry.host]: 'test' } })
    expect(await kernelOf(pull())).toEqual(kernel)
  })

  test('pull secrets of both types are tried in turn', async () => {
    registry.intercept = requireBasic('me:pw')
    const data = { '.dockercfg': btoa(JSON.stringify({ [`${registry.host}/team`]: { auth: btoa('me:pw') } })) }
    const wrong = pullSecret('wrong', { [registry.host]: { auth: btoa('me:no') } })
    expect(await kernelOf(pull(image.reference, { secrets: [wrong, { ...wrong, data }] }))).toEqual(kernel)
  })

  test("a refusal says what was tried, shows no password, and other registries' logins stay unsent", async () => {
    registry.intercept = requireBasic('me:pw')
    const right = { auth: btoa('me:pw') }
    const secrets = [
      pullSecret('old', { [registry.host]: { auth: btoa('me:hunter2') } }),
      pullSecret('other', { '127.0.0.1': right, [`${registry.host}/tea`]: right }),
    ]
    await dockerConfig({ credsStore: 'absent' })
    await expect(pull(image.reference, { secrets })).rejects.toMatchObject({
      message:
        `${registry.host} refused access to team/boot with the credentials from pull secret old; ` +
        'pull secret other has no entry for this registry; docker-credential-absent is not on the PATH',
    })
  })

  test('a token service that is not HTTPS or local is refused', async () => {
    await using proxy = await serveHttp((_, response) => response.end())
    requireToken(() => true, 'http://tokens.invalid/token')
    const env = { DOCKER_CONFIG: dir.path, HTTP_PROXY: proxy.host }
    await expect(pull(image.reference, { env })).rejects.toThrow(/not an HTTPS URL/)
    expect(proxy.requests).toEqual([])
  })

  test('several challenges in one header are told apart', () => {
    const challenges = parseChallenges('Basic realm="a \\"b\\"", BEARER Realm = "c,d=e", service=f')
    expect([...challenges].map(([scheme, values]) => [scheme, Object.fromEntries(values)])).toEqual([
      ['basic', { realm: 'a "b"' }],
      ['bearer', { realm: 'c,d=e', service: 'f' }],
    ])
  })
})
