import { rmSync, statSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { openStore } from '../../../src/store/open.ts'
import { connect } from '../../../src/store/sqlite/driver.ts'
import { tempDir } from '../../support/files.ts'
import { start } from '../../support/process.ts'
import { storeConformance } from '../../support/store-conformance.ts'

let dir
beforeEach(async () => void (dir = await tempDir()))
afterEach(() => dir[Symbol.asyncDispose]())
const open = () => openStore({ stateDir: dir.join('state') })
const openAsServer = () => openStore({ stateDir: dir.join('state') }, undefined, { isServer: true })

describe('as a store', () => storeConformance(open))

describe("as a server's store", () => storeConformance(openAsServer))

test("of a server's commits that share a transaction, a refused one leaves no trace", async () => {
  await using store = await openAsServer()
  const create = (...names) =>
    store.commit(names.map((name) => ({ action: 'create', resource: { kind: 'ConfigMap', metadata: { name } } })))

  const outcomes = await Promise.allSettled([create('a'), create('b', 'a'), create('c')])

  expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled'])
  expect((await store.list('ConfigMap')).map(({ metadata }) => metadata.name)).toEqual(['a', 'c'])
})

test('an operation in pages behaves as one record, whatever two processes do to it', async () => {
  await using one = await open()
  await using other = await open()
  const step = fc.record({
    action: fc.constantFrom('create', 'update', 'update-status', 'restore', 'delete'),
    size: fc.constantFrom(0, 100, 101, 130, 200),
    changed: fc.nat(200),
    dryRun: fc.boolean(),
    store: fc.constantFrom(0, 1),
  })
  let expected
  const check = async ({ action, size, changed, dryRun, store }) => {
    const targets = Array.from({ length: size }, (_, index) => ({
      machineRef: `n${index}`,
      attempts: +(index === changed),
    }))
    const resource: any = { kind: 'MachineOperation', metadata: { name: 'a' }, spec: {}, status: { targets } }
    const isPossible = action === 'restore' || (action === 'create') === !expected
    const made = await [one, other][store].commit([{ action, resource }], { dryRun }).then(Boolean, () => false)
    if (isPossible && !dryRun && action !== 'update') expected = action === 'delete' ? undefined : targets
    const seen = await Promise.all([one.peekOperation!('a'), other.peekOperation!('a')])
    expect({ made, seen: seen.map((operation) => operation?.status?.targets) }).toEqual({
      made: isPossible,
      seen: [expected, expected],
    })
  }
  for (const each of fc.sample(step, { seed: 23, numRuns: 200 })) await check(each)
  await check({ action: 'delete', size: 0, changed: 0, dryRun: false, store: 0 })

  const raw = connect(dir.join('state', 'state.db'))
  const [rows, [format]] = ['SELECT key FROM resources', 'PRAGMA user_version'].map((sql) => raw.prepare(sql).all())
  raw.close()
  expect({ rows: rows.length, ...(format as object) }).toEqual({ rows: 0, user_version: 2 })
})

test('only the owner can read the store, and its removal is noticed', async () => {
  await using store = await open()
  const modes = ['', 'state.db', 'state.db-wal'].map((name) => statSync(dir.join('state', name)).mode & 0o777)
  expect(modes).toEqual([0o700, 0o600, 0o600])
  rmSync(dir.join('state'), { recursive: true })
  await expect(store.commit([])).rejects.toMatchObject({ code: 'store-replaced' })
})

test('a newer format, a damaged file and an impossible folder are refused', async () => {
  await (await open())[Symbol.asyncDispose]()
  const raw = connect(dir.join('state', 'state.db'))
  raw.exec('PRAGMA user_version = 99')
  raw.close()
  await expect(open()).rejects.toMatchObject({ code: 'store-too-new' })
  await using junk = await tempDir({ 'state.db': 'junk'.repeat(1000) })
  await expect(openStore({ stateDir: junk.path })).rejects.toMatchObject({ code: 'store-corrupt' })
  await expect(openStore({ stateDir: junk.join('state.db') })).rejects.toMatchObject({ code: 'store-unwritable' })
})

test('writers killed at random lose nothing that was acknowledged, and leave no half commit', async () => {
  const killOne = async () => {
    await using writer = start(process.execPath, ['--import', 'tsx', 'test/support/store-writer.ts', dir.join('state')])
    await writer.waitFor(/^\d+-0\n/, 50_000)
    await sleep(Math.random() * 100)
    expect(await writer.stop('SIGKILL')).toMatchObject({ signal: 'SIGKILL' })
    return writer.stdout().trim().split('\n')
  }
  const lane = async () => [...(await killOne()), ...(await killOne())]
  const acknowledged = (await Promise.all([lane(), lane(), lane()])).flat()
  await using store = await open()
  const stored = (await store.list('ConfigMap')).map(({ metadata }) => metadata)
  const [a, b] = ['a', 'b'].map((half) => stored.filter((one) => one.namespace === half).map(({ name }) => name))
  expect(a).toEqual(b)
  expect(acknowledged.filter((name) => !a.includes(name))).toEqual([])
})
