import { rmSync, statSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { openStore } from '../../../src/store/open.ts'
import { connect } from '../../../src/store/sqlite/driver.ts'
import { tempDir } from '../../support/files.ts'
import { start } from '../../support/process.ts'
import { storeConformance } from '../../support/store-conformance.ts'

let dir
beforeEach(async () => void (dir = await tempDir()))
afterEach(() => dir[Symbol.asyncDispose]())
const open = () => openStore({ stateDir: dir.join('state') })

describe('as a store', () => storeConformance(open))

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
