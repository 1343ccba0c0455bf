import { planUpgrade, upgradeCluster } from '../../../src/rollouts/upgrade/upgrade.ts'
import { openStore } from '../../../src/store/open.ts'
import { tempDir } from '../../support/files.ts'

const [OLD, NEW] = ['v1.33.4', 'v1.34.3']
const RELEASE = 'metalman.dev/upgrade-release'

/** The API of a cluster whose control plane is upgraded already. It can only be read. */
function kubeWith(workers: Record<string, string>): any {
  const conditions = [{ type: 'Ready', status: 'True' }]
  const nodes = Object.entries({ cp: NEW, ...workers }).map(([name, kubeletVersion]) => ({
    metadata: { name },
    status: { conditions, nodeInfo: { kubeletVersion, operatingSystem: 'linux', architecture: 'amd64' } },
  }))
  const api = {
    metadata: { labels: { component: 'kube-apiserver' } },
    spec: { nodeName: 'cp', containers: [{ image: `kube-apiserver:${NEW}` }] },
    status: { phase: 'Running', conditions },
  }
  return {
    list: async (path, { labelSelector = '' } = {}) =>
      path.endsWith('/nodes') ? nodes : labelSelector.includes('kube-apiserver') ? [api] : [],
    get: async (path) => (path.endsWith('/kubeadm-config') ? { data: { ClusterConfiguration: '{}' } } : undefined),
  }
}

/** Of the machines `a` and `b`, only `a` is in the pool. */
async function fill(store) {
  const resource = (kind, name, spec, labels = {}) => ({
    apiVersion: 'metalman.dev/v1alpha1',
    kind,
    metadata: { name, labels },
    spec,
  })
  const clusterRef = { name: 'c' }
  const machines = ['a', 'b'].map((name, index) => {
    const host = { netboot: { dhcpLeases: [{ mac: `52:54:00:00:00:0${index}` }] } }
    const machine = resource('Machine', name, { host, kubernetes: { clusterRef, version: OLD } }, { rack: name })
    return { ...machine, status: { node: { cluster: 'c', name, role: 'worker' } } }
  })
  const pool = resource('MachinePool', 'p', {
    clusterRef,
    selector: { matchLabels: { rack: 'a' } },
    maxUnavailable: '2',
  })
  const all = [resource('Cluster', 'c', { version: OLD }), pool, ...machines]
  await store.commit(all.map((one) => ({ action: 'create', resource: one })))
  return { store, cluster: await store.get('Cluster', 'c'), pool: await store.get('MachinePool', 'p') }
}

test("a pool's upgrade is planned for its machines only, at its own pace", async () => {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.path })

  const plan = await planUpgrade(kubeWith({ a: OLD, b: OLD }), { version: NEW, managed: await fill(store) })

  expect(plan).toMatchObject({ maxUnavailable: 2, steps: [{ node: 'a' }] })
})

test('after an upgrade the store has the versions that run, and the pool its release', async () => {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.path })

  await upgradeCluster(
    kubeWith({ a: NEW, b: OLD }),
    { version: NEW, managed: await fill(store) },
    { cacheDir: dir.path },
  )

  expect({
    cluster: (await store.get('Cluster', 'c'))?.spec.version,
    machines: (await store.list('Machine')).map(({ spec }) => spec.kubernetes?.version),
    pool: (await store.get('MachinePool', 'p'))?.metadata.annotations?.[RELEASE],
  }).toEqual({ cluster: NEW, machines: [NEW, OLD], pool: NEW })
})

test.each([
  ['an image without a store', () => ({ image: 'debian:13' }), 'image needs managed'],
  ['a pool beside another choice', (managed) => ({ managed, isPicked: () => true }), 'a pool takes no'],
  [
    "another cluster's pool",
    (managed) => ({ managed: { ...managed, cluster: { ...managed.cluster, metadata: { name: 'd' } } } }),
    'pool "p" is of cluster "c"',
  ],
])('%s is refused', async (_, requestOf, message) => {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.path })
  const request = { version: NEW, ...requestOf(await fill(store)) }

  await expect(upgradeCluster(kubeWith({ a: OLD }), request, { cacheDir: dir.path })).rejects.toThrow(message)
})

test('with skipDrain no node is drained, and an annotation starts no downgrade', async () => {
  const { steps } = await planUpgrade(kubeWith({ a: OLD }), { version: NEW }, { skipDrain: true })
  expect(steps).toMatchObject([{ node: 'a', actions: ['kubeadm upgrade node', 'kubelet'] }])

  const downgrade = planUpgrade(kubeWith({}), { version: 'v1.34.1', refusesDowngrade: true })
  await expect(downgrade).rejects.toThrow('would be a downgrade of cp')
})
