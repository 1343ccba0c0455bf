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
