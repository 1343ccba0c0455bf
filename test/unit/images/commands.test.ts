import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { ImageCache, measure } from '../../../src/images/cache.ts'
import { planPrune, pruneImages } from '../../../src/images/inventory.ts'
import { ImageKeeper } from '../../../src/images/keeper.ts'
import { BIN, cleanEnvironment, metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { memoryRegistry, pullSecret, requireBasic } from '../../support/memory-registry.ts'
import { until } from '../../support/wait.ts'

let dir, registry, metalman
beforeEach(async () => {
  dir = await tempDir()
  registry = await memoryRegistry()
  metalman = (args, options = {}) => metalmanIn(dir.path)(args, { env: { DOCKER_CONFIG: dir.path }, ...options })
})
afterEach(async () => {
  await registry.stop()
  await dir[Symbol.asyncDispose]()
})

async function json(...args) {
  const result = await metalman([...args, '--json'])
  expect(result).toMatchObject({ status: 0 })
  return JSON.parse(result.stdout)
}
const references = (rows) => rows.map(({ reference }) => reference)
const startKeeper = () =>
  new ImageKeeper({ cacheDir: dir.join('cache'), report() {}, readSecret: async () => undefined })

test('pull uses a stored secret, shows plain progress, and list shows the result', async () => {
  const { reference, digest } = await registry.publish('v1', { a: '12345' })
  registry.intercept = requireBasic('me:pw')
  const args = ['image', 'pull', '--pull-secret', 'cred', '--arch', 'amd64', reference]
  expect(await metalman(args)).toMatchObject({ status: 2, stderr: expect.stringContaining('no pull secret cred') })
  const input = JSON.stringify(pullSecret('cred', { [registry.host]: { auth: btoa('me:pw') } }))
  await metalman(['apply', '-f', '-'], { input })
  expect(await metalman(args)).toEqual({
    status: 0,
    stdout: `${reference} pulled (amd64, ${digest.slice(0, 19)}, 5 B)\n`,
    stderr: expect.stringMatching(/^\S+: downloading, 100% of \d+ B\n/),
  })
  expect(await json('image', 'list')).toEqual([
    {
      kind: 'oci',
      reference,
      architecture: 'amd64',
      digest,
      size: 5,
      pulledAt: expect.any(String),
      machines: [],
      inUse: false,
    },
  ])
})

test('one image that fails is named, and does not stop the others', async () => {
  const { reference } = await registry.publish('v1', { a: '1' })
  const { status, stdout, stderr } = await metalman(['image', 'pull', `${reference}0`, reference, '--json'])
  expect(status).toBe(1)
  expect(stderr).toContain(`error: image ${reference}0: `)
  expect(JSON.parse(stdout)).toMatchObject([{ reference, outcome: 'pulled' }])
})

test('prune removes only what no machine, server or --keep wants, and only when told to', async () => {
  const images = await Promise.all(['machine', 'served', 'kept', 'unused'].map((tag) => registry.publish(tag, { tag })))
  const [ofMachine, served, kept, unused] = references(images)
  await json('image', 'pull', ...references(images))
  await registry.publish('machine', { tag: 'moved' })
  await json('image', 'pull', ofMachine)
  await json('machine', 'create', 'n1', '--mac', '02:00:00:00:00:01', '--netboot-image', ofMachine)
  await using keeper = startKeeper()
  await keeper.load({ reference: served, architecture: 'amd64' })

  const prune = ['image', 'prune', '--keep', kept]
  const plan = await json(...prune, '--dry-run')
  expect(references(plan.removed)).toEqual([unused, undefined])
  expect(plan.freedBytes).toBe('unused'.length + 'machine'.length)
  expect(await metalman(prune)).toMatchObject({ status: 2, stderr: expect.stringContaining('add --yes') })
  expect(await json(...prune, '--yes')).toEqual({ ...plan, dryRun: false })
  expect(await json('image', 'list')).toMatchObject([
    { reference: kept },
    { reference: ofMachine, machines: ['n1'] },
    { reference: served, inUse: true },
  ])
})

test('an image that a server takes up while prune waits for its answer is spared', async () => {
  const { reference, digest } = await registry.publish('v1', { a: '1' })
  await json('image', 'pull', reference)
  await using cache = new ImageCache(dir.join('cache'))
  const plan = await planPrune(cache, [])
  expect(plan.removed).toHaveLength(1)
  await using keeper = startKeeper()
  await keeper.load({ reference, architecture: 'amd64' })
  expect(await pruneImages(cache, plan)).toEqual({ removed: [], freedBytes: 0 })
  expect(await cache.digests()).toEqual([digest])
})

test('a pull under way is safe from prune; once killed it leaves no image, and the next pull clears up', async () => {
  const kernel = randomBytes(200_000)
  const { reference, layer } = await registry.publish('v1', { kernel })
  registry.stall(layer)
  const work = dir.join('cache/images/work')
  const child = spawn(process.execPath, [BIN, 'image', 'pull', reference], { env: cleanEnvironment(dir.path) })
  const closed = once(child, 'close')
  try {
    await until('half the layer', async () => (await measure(work)).size > 100_000)
    expect(await json('image', 'prune', '--yes')).toMatchObject({ freedBytes: 0 })
  } finally {
    child.kill('SIGKILL')
    await closed
  }
  expect(await json('image', 'list')).toEqual([])
  expect((await json('image', 'prune', '--dry-run')).freedBytes).toBeGreaterThan(100_000)
  registry.intercept = undefined
  const [{ path }] = await json('image', 'pull', reference)
  expect(kernel.equals(await readFile(join(path, 'kernel')))).toBe(true)
  expect(await readdir(work)).toEqual([])
})
