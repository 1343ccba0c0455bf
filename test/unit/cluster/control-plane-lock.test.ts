import { releaseLock, takeLock } from '../../../src/cluster/control-plane-lock.ts'
import { modify } from '../../../src/store/modify.ts'
import { openStore } from '../../../src/store/open.ts'
import { tempDir } from '../../support/files.ts'
import { machine } from '../../support/machines.ts'

async function installing(count) {
  const dir = await tempDir({})
  const store = await openStore({ stateDir: dir.join('state') })
  const cluster = { apiVersion: 'metalman.dev/v1alpha1', kind: 'Cluster', metadata: { name: 'c' }, spec: {} }
  const wanted = Array.from({ length: count }, (_, n) => machine(`cp${n}`, { mac: `52:54:00:00:00:0${n}` }))
  const [, ...machines] = await store.commit([cluster, ...wanted].map((resource) => ({ action: 'create', resource })))
  const setInstall = (n, install) =>
    modify(store, { kind: 'Machine', key: `cp${n}`, part: 'status' }, (current) => {
      current.status = { install: { operationUid: 'op', stage: 'Joining', ...install } }
    })
  for (const n of machines.keys()) await setInstall(n, {})
  return {
    store,
    machines,
    setInstall,
    take: (n) => takeLock(store, 'c', machines[n], { operationUid: 'op' }),
    async [Symbol.asyncDispose]() {
      for (const each of [store, dir]) await each[Symbol.asyncDispose]()
    },
  }
}

test('of ten control planes that race, one gets the lock and the others are told its name', async () => {
  await using rack = await installing(10)
  const answers = await Promise.all(rack.machines.map((_, n) => rack.take(n)))
  const winner = answers.indexOf(undefined)
  expect(answers.toSpliced(winner, 1)).toEqual(Array(9).fill(expect.stringContaining(`cp${winner},`)))
  expect(await rack.take(winner)).toBeUndefined()
})

test.each([
  ['failed', (rack) => rack.setInstall(0, { stage: 'Failed' })],
  ['joined', (rack) => rack.setInstall(0, { join: { joinedAt: '2026-01-01T00:00:00Z' } })],
  ['begun another install', (rack) => rack.setInstall(0, { operationUid: 'later' })],
  ['released it', (rack) => releaseLock(rack.store, 'c', rack.machines[0])],
  [
    'been deleted',
    async ({ store }) => store.commit([{ action: 'delete', resource: await store.get('Machine', 'cp0') }]),
  ],
])('the lock passes on once its holder has %s', async (_, change) => {
  await using rack = await installing(2)
  await rack.take(0)
  await releaseLock(rack.store, 'c', rack.machines[1])
  expect(await rack.take(1)).toContain('cp0')
  await change(rack)
  expect(await rack.take(1)).toBeUndefined()
})
