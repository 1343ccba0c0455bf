import { readFile, realpath, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { ImageKeeper } from '../../../src/images/keeper.ts'
import { tempDir, writeTree } from '../../support/files.ts'
import { memoryRegistry, pullSecret, requireBasic } from '../../support/memory-registry.ts'
import { tarOf, writeOciLayout } from '../../support/oci.ts'
import { until } from '../../support/wait.ts'

let dir, registry, events
beforeEach(async () => {
  dir = await tempDir()
  registry = await memoryRegistry()
  events = []
})
afterEach(async () => {
  await registry.stop()
  await dir[Symbol.asyncDispose]()
})

const want = (reference, extra = {}) => ({ reference, architecture: 'amd64' as const, ...extra })
const failures = () => events.filter(({ type }) => type === 'image-failed')

function startKeeper({ refreshMs = 60_000, readSecret = async (): Promise<any> => undefined } = {}) {
  const timing = { checkMs: 10, longestRetryMs: 40, refreshMs }
  return new ImageKeeper({ cacheDir: dir.join('cache'), report: (event) => events.push(event), readSecret, timing })
}

function reaches(keeper, wanted, fields): Promise<any> {
  const state = () => keeper.state(wanted)
  const matches = () => Object.entries(fields).every(([key, value]) => state()[key] === value) && state()
  return until(() => `${JSON.stringify(fields)}, not ${JSON.stringify(state())}`, matches)
}

test('asking for an image pulls it, once for all its spellings', async () => {
  const { reference, digest, layer } = await registry.publish('latest', { 'metadata.yaml': 'ipxeScript: a' })
  await using keeper = startKeeper()
  const wants = [want(reference), want(reference.replace(':latest', ''))]
  expect(wants.map((each) => keeper.state(each))).toEqual([{ kind: 'pulling' }, { kind: 'pulling' }])
  expect(await reaches(keeper, wants[1], { kind: 'ready' })).toMatchObject({ digest, metadata: { ipxeScript: 'a' } })
  expect(registry.requestsFor(layer)).toHaveLength(1)
  expect(events.map(({ type }) => type)).toEqual(['pull-progress', 'image-ready'])
})

test('after a restart the cached copy is served while the registry is down', async () => {
  const { reference, digest } = await registry.publish('v1', { a: '1' })
  {
    await using first = startKeeper()
    await reaches(first, want(reference), { kind: 'ready' })
  }
  registry.intercept = (request) => request.socket.destroy()
  await using keeper = startKeeper()
  await keeper.load(want(reference))
  expect(keeper.state(want(reference))).toMatchObject({ kind: 'ready', digest })
  await until('a warning', () => failures().length)
  expect(failures()[0]).toMatchObject({ level: 'warn', message: expect.stringContaining('still serving the cached') })
  expect(keeper.state(want(reference)).kind).toBe('ready')
})

test('a moved tag is followed, but not to an image that is unusable', async () => {
  const first = await registry.publish('v1', { a: '1' })
  await using keeper = startKeeper({ refreshMs: 20 })
  await reaches(keeper, want(first.reference), { digest: first.digest })
  await registry.publish('v1', { 'metadata.yaml': 'loaders: 3' })
  await until('a warning', () => failures().length)
  expect(keeper.state(want(first.reference))).toMatchObject({ digest: first.digest })
  const { digest } = await registry.publish('v1', { a: '2' })
  const { root } = await reaches(keeper, want(first.reference), { digest })
  expect(await readFile(join(root, 'a'), 'utf8')).toBe('2')
})

test('an image without /disk is downloaded and reported once, and its repair is noticed', async () => {
  const bad = registry.blobs.image([await tarOf([{ name: 'boot/a' }])])
  registry.tags.set('v1', bad)
  await using keeper = startKeeper()
  const wanted = want(`${registry.host}/team/boot:v1`)
  expect((await reaches(keeper, wanted, { kind: 'failed' })).reason).toMatch(/team\/boot:v1: it has no \/disk/)
  await until('retries', () => registry.requests.length > 6)
  expect(registry.requestsFor(registry.blobs.json(bad).layers[0])).toHaveLength(1)
  expect(failures()).toHaveLength(1)
  await registry.publish('v1', { a: '1' })
  await reaches(keeper, wanted, { kind: 'ready' })
})

test('a pull secret that is added later is picked up', async () => {
  const { reference } = await registry.publish('v1', { a: '1' })
  registry.intercept = requireBasic('me:pw')
  let secret
  await using keeper = startKeeper({ readSecret: async () => secret })
  const wanted = want(reference, { pullSecretRef: { name: 'cred', namespace: 'ns' } })
  expect((await reaches(keeper, wanted, { kind: 'failed' })).reason).toContain('no pull secret ns/cred')
  secret = pullSecret('cred', { [registry.host]: { auth: btoa('me:pw') } })
  await reaches(keeper, wanted, { kind: 'ready' })
})

test('a cache that is deleted is filled again', async () => {
  const { reference } = await registry.publish('v1', { a: '1' })
  await using keeper = startKeeper()
  const { root } = await reaches(keeper, want(reference), { kind: 'ready' })
  await rm(dir.join('cache'), { recursive: true, maxRetries: 5 })
  await until('the loss', () => events.some(({ type }) => type === 'image-lost'))
  await reaches(keeper, want(reference), { kind: 'ready' })
  expect(await readFile(join(root, 'a'), 'utf8')).toBe('1')
})

test('three pulls run at once, hold up no local image, and stop when no longer wanted', async () => {
  registry.intercept = () => true
  const wants = ['a', 'b', 'c', 'd'].map((tag) => want(`${registry.host}/boot:${tag}`))
  const layout = await writeOciLayout(dir.join('layout'), { a: '1' })
  await using keeper = startKeeper()
  await Promise.all(wants.map((each) => keeper.load(each)))
  await until('three pulls', () => registry.requests.length === 3)
  await keeper.load(want(layout.reference))
  expect(keeper.state(want(layout.reference))).toMatchObject({ kind: 'ready', digest: layout.digest })
  await sleep(100)
  expect(registry.requests).toHaveLength(3)
  keeper.retain(wants.filter(({ reference }) => !registry.requests.some(({ url }) => url.endsWith(reference.at(-1)))))
  await until('the fourth pull', () => registry.requests.length === 4)
  await until('the others to stop', () => registry.requests.slice(0, 3).every(({ socket }) => socket.destroyed))
  expect(failures()).toEqual([])
})

test('a rewritten layout is picked up', async () => {
  const { reference } = await writeOciLayout(dir.join('layout'), { a: '1' })
  await using keeper = startKeeper()
  await keeper.load(want(reference))
  const { digest } = await writeOciLayout(dir.join('layout'), { a: '2' })
  expect(await reaches(keeper, want(reference), { digest })).toMatchObject({ kind: 'ready' })
})

test('a folder is served in place, and its metadata followed through a mistake', async () => {
  const wanted = want(`dir:${dir.join('boot')}`)
  await using keeper = startKeeper()
  await keeper.load(wanted)
  expect(keeper.state(wanted)).toEqual({ kind: 'failed', reason: expect.stringContaining('there is no folder') })
  await writeTree(dir.path, { 'boot/a': '' })
  const ready = await reaches(keeper, wanted, { kind: 'ready' })
  expect(ready).toEqual({ kind: 'ready', root: await realpath(dir.join('boot')), metadata: {} })
  await writeTree(dir.path, { 'boot/metadata.yaml': 'ipxeScript: [' })
  expect((await reaches(keeper, wanted, { kind: 'failed' })).reason).toContain('metadata.yaml')
  await writeTree(dir.path, { 'boot/metadata.yaml': 'ipxeScript: a' })
  await until('the new metadata', () => (keeper.state(wanted) as any).metadata?.ipxeScript === 'a')
})

test('a reference that does not parse fails without throwing', async () => {
  await using keeper = startKeeper()
  await keeper.load(want('No Good'))
  expect(keeper.state(want('No Good'))).toEqual({ kind: 'failed', reason: expect.stringContaining('invalid name') })
})
