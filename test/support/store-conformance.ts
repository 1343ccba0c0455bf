import { randomUUID } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import { asJson } from '../../src/common/json.ts'
import { modify } from '../../src/store/modify.ts'
import { machine } from './machines.ts'
import { until } from './wait.ts'

const node = (name, id, labels = {}, mac = id) =>
  machine(name, { mac: `52:54:00:00:00:0${mac}`, ipv4: `10.0.0.${id}`, subnetMask: '255.0.0.0' }, {}, { labels })
const all = (action, ...resources) => resources.map((resource) => ({ action, resource }))

/** What every back end must do. `openEmpty` gives a new, empty store. */
export function storeConformance(openEmpty: () => Promise<any>) {
  let store
  beforeEach(async () => void (store = await openEmpty()))
  afterEach(() => store[Symbol.asyncDispose]())

  test('a refused commit, like a dry run, writes nothing', async () => {
    const [a] = await store.commit(all('create', node('a', 1)))
    const refused = store.commit(all('create', node('b', 2), node('a', 3)))
    await expect(refused).rejects.toMatchObject({ code: 'already-exists' })
    await store.commit(all('create', node('b', 2)), { dryRun: true })
    expect(await store.list('Machine')).toEqual([a])
  })

  test('status and spec are written apart, and a stale write is a conflict', async () => {
    const [a] = await store.commit(all('create', node('a', 1)))
    await store.commit(all('update-status', { ...node('a', 2), status: { phase: 'Ready' } }))
    expect(await store.get('Machine', 'a')).toMatchObject({ spec: a.spec, metadata: { generation: 1 } })
    await expect(store.commit(all('delete', a))).rejects.toMatchObject({ code: 'conflict' })
    const [updated] = await store.commit(all('update', node('a', 2)))
    expect(updated).toMatchObject({ status: { phase: 'Ready' }, metadata: { generation: 2, uid: a.metadata.uid } })
  })

  test('an operation holds 5,000 machines, and every reader sees a change to one of them', async () => {
    const at = new Date().toISOString()
    const targets = Array.from({ length: 5000 }, (_, index) => ({
      machineRef: `n${index}`,
      machineUid: randomUUID(),
      hardware: { macs: ['52:54:00:00:00:01'], bmc: `https://bmc-${index}.example.com`, uuid: randomUUID() },
      phase: 'InProgress',
      attempts: 1,
      ...Object.fromEntries(['startedAt', 'lastAttemptAt', 'stageStartedAt'].map((field) => [field, at])),
    }))
    const spec = { operationKind: 'HostReplace', machineSelector: { matchLabels: { rack: 'a' } } }
    const large = { apiVersion: 'metalman.dev/v1alpha1', kind: 'MachineOperation', metadata: { name: 'large' }, spec }
    await store.commit(all('create', { ...large, status: { phase: 'InProgress', targets } }))
    let watched
    using _watch = await store.watch('MachineOperation', { onEvent: ({ resource }) => (watched = resource) })
    await store.peekOperation('large')

    await modify(store, { kind: 'MachineOperation', key: 'large', part: 'status' }, ({ status }: any) => {
      status.targets[4321].phase = 'Failed'
    })

    targets[4321].phase = 'Failed'
    await until('the watch', () => watched.status.targets[4321].phase === 'Failed')
    const read = [await store.peekOperation('large'), ...(await store.list('MachineOperation')), watched]
    expect(read.map(({ status }) => isDeepStrictEqual(asJson(status.targets), asJson(targets)))).toEqual([
      true,
      true,
      true,
    ])
  })

  test('MACs are unique everywhere and addresses within a site, and both can be swapped', async () => {
    const far = { 'metalman.dev/site': 'far' }
    await store.commit(all('create', node('a', 1), node('b', 2), node('c', 1, far, 3)))
    await expect(store.commit(all('create', node('d', 4, far, 1)))).rejects.toThrow(/MAC .* by machine "a"/)
    await store.commit(all('update', node('a', 2), node('b', 1)))
    await expect(store.commit(all('create', node('d', 1, {}, 4)))).rejects.toThrow(/10.0.0.1 .* by machine "b"/)
  })

  test('a resource with finalizers stays until the last of them is gone', async () => {
    const held = node('a', 1)
    held.metadata.finalizers = ['metalman.dev/host']
    await store.commit(all('delete', ...(await store.commit(all('create', held)))))
    const going = await store.get('Machine', 'a')
    expect(going.metadata.deletionTimestamp).toEqual(expect.any(String))
    await store.commit(all('update', { ...going, metadata: { ...going.metadata, finalizers: [] } }))
    expect(await store.list('Machine')).toEqual([])
  })

  test('concurrent modifications all count', async () => {
    await store.commit(all('create', node('a', 1)))
    const append = (one) => (one.status = { message: `${one.status?.message ?? ''}x` })
    await Promise.all([1, 2, 3].map(() => modify(store, { kind: 'Machine', key: 'a', part: 'status' }, append)))
    expect((await store.get('Machine', 'a')).status.message).toBe('xxx')
  })

  test('a resource can be created with its status, and a write that changes nothing keeps its version', async () => {
    const [a] = await store.commit(all('create', { ...node('a', 1), status: { phase: 'Ready' } }))
    expect(a.status).toEqual({ phase: 'Ready' })
    expect(await store.commit([...all('update', a), ...all('update-status', a)])).toEqual([a, a])
    expect(await store.list('Machine')).toEqual([a])
  })

  test('a restored resource takes the place of another, and keeps its identity through later writes', async () => {
    const identity = { uid: '6f1d0d0e-0000-4000-8000-000000000001', creationTimestamp: '2020-01-02T03:04:05Z' }
    const restored = node('a', 2)
    Object.assign(restored.metadata, identity)
    await store.commit(all('create', { ...node('a', 1), metadata: { name: 'a', finalizers: ['metalman.dev/host'] } }))
    await store.commit(all('restore', restored))
    await store.commit(all('update-status', { ...node('a', 2), status: { phase: 'Ready' } }))
    await store.commit(all('update', node('a', 3)))
    const { metadata, status } = await store.get('Machine', 'a')
    expect([metadata, status]).toEqual([expect.objectContaining(identity), { phase: 'Ready' }])
  })

  test('secrets of one name stay apart by their namespace, and a snapshot has every kind', async () => {
    const secret = (namespace, text) => {
      return { apiVersion: 'v1', kind: 'Secret', metadata: { name: 's', namespace }, data: { key: btoa(text) } }
    }
    await store.commit(all('create', secret(undefined, 'none'), secret('far', 'far'), node('a', 1)))
    expect(await store.get('Secret', 'far/s')).toMatchObject(secret('far', 'far'))
    expect(await store.get('Secret', 'other/s')).toBeUndefined()
    expect(await store.snapshot()).toEqual([...(await store.list('Secret')), ...(await store.list('Machine'))])
    expect((await store.list('Secret')).map(({ data }) => atob(data.key))).toEqual(['far', 'none'])
  })

  test('a watch opens with the present state, then follows changes', async () => {
    const [a] = await store.commit(all('create', node('a', 1)))
    const seen: string[] = []
    await store.watch('Machine', { onEvent: ({ type, resource }) => seen.push(`${type} ${resource.metadata.name}`) })
    expect(seen).toEqual(['put a'])
    await store.commit([...all('delete', a), ...all('create', node('b', 1))])
    await until('both changes', () => seen.length === 3)
    expect(seen).toEqual(['put a', 'delete a', 'put b'])
  })
}
