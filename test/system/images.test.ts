import { randomBytes } from 'node:crypto'
import { link, mkdir, readFile, symlink } from 'node:fs/promises'
import { join } from 'node:path'
import { ImageKeeper } from '../../src/images/keeper.ts'
import { BIN, cleanEnvironment, metalmanIn, run } from '../support/cli.ts'
import { startDockerRegistry } from '../support/docker-registry.ts'
import { tempDir, writeTree } from '../support/files.ts'
import { Blobs, forPlatform, sha256, writeOciLayout } from '../support/oci.ts'

const login = { username: 'puller', password: 'correct:horse' }
// Incompressible bytes, text and zeros make zstd write all three kinds of block.
const kernel = Buffer.concat([
  randomBytes(2 ** 20),
  Buffer.from(randomBytes(2 ** 19).toString('hex')),
  Buffer.alloc(2 ** 23),
])
let dir, registry, layout

beforeAll(async () => {
  dir = await tempDir()
  registry = await startDockerRegistry({ login })
  layout = await writeOciLayout(dir.join('layout'), { kernel, 'z/last': 'end' })
})
afterAll(async () => {
  await registry?.[Symbol.asyncDispose]()
  await dir[Symbol.asyncDispose]()
})

const pull = (state, args, env = {}) =>
  metalmanIn(dir.join(state))(['image', 'pull', '--json', ...args], {
    env: { DOCKER_CONFIG: registry.dockerConfig, ...env },
  })

async function pulled(...args: Parameters<typeof pull>) {
  const result = await pull(...args)
  expect(result).toMatchObject({ status: 0 })
  return JSON.parse(result.stdout)
}

test.each([
  ['gzip', [], /oci.*tar\+gzip/],
  ['zstd', ['--dest-compress-format', 'zstd'], /tar\+zstd/],
  ['chunked', ['--dest-compress-format', 'zstd:chunked'], /tar\+zstd/],
  ['docker', ['--format', 'v2s2'], /docker.*tar\.gzip/],
])('an image that skopeo pushed as %s is pulled with a login', async (name, flags, layerType) => {
  // Content of its own, or skopeo would reuse a layer that it pushed before in another compression.
  const source = await writeOciLayout(dir.join(`layout-${name}`), { kernel, 'z/last': name })
  const reference = await registry.push(source.reference, `${name}:v1`, flags)
  const [{ path, digest }] = await pulled(name, [reference])
  expect(sha256(await readFile(join(path, 'kernel')))).toBe(sha256(kernel))
  expect(await readFile(join(path, 'z/last'), 'utf8')).toBe(name)
  const authfile = join(registry.dockerConfig, 'config.json')
  const { stdout } = await run('skopeo', [
    'inspect',
    '--raw',
    '--tls-verify=false',
    '--authfile',
    authfile,
    `docker://${reference}`,
  ])
  expect(sha256(Buffer.from(stdout))).toBe(digest)
  expect(JSON.parse(stdout).layers[0].mediaType).toMatch(layerType)
  expect(await pulled(name, [reference])).toMatchObject([{ outcome: 'unchanged' }])
})

test('without a login the refusal says what to do', async () => {
  const reference = await registry.push(layout.reference, 'private:v1')
  const { status, stderr } = await pull('anonymous', [reference], { DOCKER_CONFIG: dir.path })
  expect(status).toBe(1)
  expect(stderr).toMatch(/refused access to private without credentials\n.*docker login/)
})

test.each(['oci', 'v2s2'])('each architecture gets its own image from an index in format %s', async (format) => {
  const blobs = new Blobs()
  const of = async (architecture) => forPlatform(await blobs.diskImage({ architecture }, architecture), architecture)
  await blobs.writeLayout(dir.join('multi'), { v1: blobs.index([await of('arm64'), await of('amd64')]) })
  const reference = await registry.push(`oci:${dir.join('multi')}:v1`, `multi:${format}`, ['--format', format])
  const images = await pulled('multi-state', [reference, '--arch', 'amd64', '--arch', 'arm64'])
  const contents = await Promise.all(images.map(({ path }) => readFile(join(path, 'architecture'), 'utf8')))
  expect(contents).toEqual(['amd64', 'arm64'])
})

test.each(['gnu', 'pax'])("a layer in GNU tar's %s format keeps its links and long names", async (format) => {
  const long = `${'é'.repeat(70)}/${'b'.repeat(120)}`
  await using tree = await tempDir({ [`disk/${long}`]: 'content' })
  await link(tree.join('disk', long), tree.join('disk/hard'))
  await symlink(`/disk/${long}`, tree.join('disk/soft'))
  await run('tar', [`--format=${format}`, '--sort=name', '-C', tree.path, '-cf', dir.join('layer.tar'), '.'])
  const blobs = new Blobs()
  await blobs.writeLayout(tree.path, { v1: blobs.image([await readFile(dir.join('layer.tar'))]) })
  const [{ path }] = await pulled('tar', [`oci:${tree.path}`])
  for (const name of [long, 'hard', 'soft']) expect(await readFile(join(path, name), 'utf8')).toBe('content')
})

test('a private certificate is refused until it is trusted, and the image outlives its registry', async () => {
  const tls = { certificate: dir.join('cert.pem'), key: dir.join('key.pem') }
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1'.split(' ')
  await run('openssl', [...request, '-out', tls.certificate, '-keyout', tls.key])
  await using secure = await startDockerRegistry({ tls })
  const reference = await secure.push(layout.reference, 'boot:v1')
  expect(await pull('tls', [reference])).toMatchObject({ status: 1, stderr: expect.stringContaining('NODE_EXTRA_CA') })
  const [{ digest }] = await pulled('tls', [reference], { NODE_EXTRA_CA_CERTS: tls.certificate })

  await using keeper = new ImageKeeper({
    cacheDir: dir.join('tls/cache'),
    report() {},
    readSecret: async () => undefined,
  })
  await secure.stop()
  await keeper.load({ reference, architecture: 'amd64' })
  expect(keeper.state({ reference, architecture: 'amd64' })).toMatchObject({ kind: 'ready', digest })
})

test.each(['512k', '4m'])('a disk of %s that fills up is named, and left empty', async (size) => {
  const reference = await registry.push(layout.reference, 'large:v1')
  const small = dir.join(`small-${size}`)
  await mkdir(small)
  await writeTree(dir.path, {
    'full.sh': 'mount -t tmpfs -o "size=$1" none "$2" || exit; dir=$2; shift 2; "$@"; find "$dir" -type f',
  })
  const command = [process.execPath, BIN, 'image', 'pull', reference, '--cache-dir', small]
  const env = cleanEnvironment(dir.path, { DOCKER_CONFIG: registry.dockerConfig })
  const { stdout, stderr } = await run('unshare', ['--mount', 'sh', dir.join('full.sh'), size, small, ...command], {
    env,
  })
  expect(stderr).toMatch(/the disk that holds \S+ is full\n.*image prune/)
  expect(stdout).toBe('')
})
