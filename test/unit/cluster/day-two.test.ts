import { initializersOf } from '../../../src/api/cluster.ts'
import { withCalicoSubnet } from '../../../src/cluster/cni.ts'
import { K8SD_UPGRADES } from '../../../src/controllers/rollouts/topics.ts'
import { partsToChange, settingsDigests } from '../../../src/first-boot/node/parts.ts'
import { planJoin } from '../../../src/first-boot/node/plan.ts'
import { unreachable } from '../../../src/kube/errors.ts'
import { call } from '../../support/scripted-installer.ts'
import { cluster, startJoinRack } from '../../support/join-rack.ts'
import { machine } from '../../support/machines.ts'

const PLANE = { role: 'control-plane' }

test.each([
  [{ controlPlane: { certSANs: ['a'] } }, 'control-plane', ''],
  [{ controlPlane: { imageRepository: 'r' } }, 'containerd,etcd,control-plane', 'containerd'],
  [{ controlPlane: { kubeadmConfig: 'kind: ClusterConfiguration\netcd: {local: {dataDir: /a}}' } }, 'etcd', ''],
  [{ controlPlane: { kubeadmConfig: 'kind: KubeletConfiguration\nmaxPods: 1' } }, 'kubelet', 'kubelet'],
  [{ node: { worker: { files: [{ path: '/a', inline: 'b' }] } } }, '', 'files'],
  [{ node: { labels: { a: 'b' }, preCommands: ['true'] }, version: 'v1.35.0' }, '', ''],
])('%j changes "%s" on a control plane, and "%s" on a worker', async (spec, ...parts) => {
  const changes = (['control-plane', 'worker'] as const).map(async (role) => {
    const [wanted, present] = [spec, {}].map((one) => settingsDigests({} as any, cluster('c', one), role))
    return partsToChange(await wanted!, await present).join()
  })
  expect(await Promise.all(changes)).toEqual(parts)
})

test('a control plane must have an address in the subnet of the vip', () => {
  const one = machine('n1', { mac: '52:54:00:00:00:01', ipv4: '10.0.0.11', subnetMask: '255.255.255.0' })
  one.spec.kubernetes = { clusterRef: { name: 'c' }, ...PLANE }
  expect(planJoin(one, cluster('c', { controlPlane: { vip: '10.0.0.5' } }), {}).role).toBe('control-plane')
  expect(() => planJoin(one, cluster('c', { controlPlane: { vip: '10.0.1.5' } }), {})).toThrow('subnet of the vip')
})

test("Calico is given the pod subnets, and takes the Node's own address", () => {
  const containers = [{ name: 'calico-node', env: [{ name: 'FELIX_IPV6SUPPORT', value: 'false' }] }]
  const objects = [
    { data: { cni_network_config: '{"type": "calico-ipam"}' } },
    { spec: { template: { spec: { containers } } } },
  ]
  const [map, daemons] = withCalicoSubnet(objects as any, '10.1.0.0/16,fd00::/56') as any[]
  expect(JSON.parse(map.data.cni_network_config)).toMatchObject({ assign_ipv6: 'true' })
  expect(Object.fromEntries(daemons.spec.template.spec.containers[0].env.map(Object.values))).toMatchObject({
    CALICO_IPV4POOL_CIDR: '10.1.0.0/16',
    CALICO_IPV6POOL_CIDR: 'fd00::/56',
    IP_AUTODETECTION_METHOD: 'kubernetes-internal-ip',
    FELIX_IPV6SUPPORT: 'true',
  })
})

test.each([
  ['channel=1.34-classic/stable', 'v1.34.3'],
  ['channel=1.34/stable', 'v1.34.3'],
  ['version=v1.35.1', 'v1.35.1'],
  ['v1.35.1', 'v1.35.1'],
  ['channel=1.35/stable', 'channel=1.35/stable'],
])("k8sd's request %s stands for %s", (value, goal) => {
  expect(K8SD_UPGRADES.goalOf!(value, cluster('c', { version: 'v1.34.3' }))).toBe(goal)
})

test("Kubermatic's initializers hold a machine as ours do", () => {
  const annotations = { 'machine-controller.kubermatic.io/initializers': 'ipam, dns' }
  expect(initializersOf({ metadata: { name: 'n', annotations } })).toEqual(['ipam', 'dns'])
})

test('an expired certificate of the API leads to the way out', () => {
  expect(unreachable('https://api', { code: 'CERT_HAS_EXPIRED' }).hint).toContain('cluster restore')
})

describe('with a server', () => {
  test('several control planes without an endpoint get a warning, and with a vip none', async () => {
    await using rack = await startJoinRack()
    const planes = ['a', 'b'].map((name) => rack.member(name, PLANE))
    expect((await rack.apply([cluster('c'), ...planes])).stderr).toContain('give it a controlPlane.vip')
    expect((await rack.apply([cluster('c', { controlPlane: { vip: '127.0.0.5' } })])).stderr).not.toContain('vip')
  })

  test('an offline cluster without its bundle is refused before any wipe, and doctor says so', async () => {
    await using rack = await startJoinRack()
    const { bmc, netboot } = await rack.addBmc()
    const offline = cluster('c', { offline: true, binaries: { source: 'bin' }, controlPlane: { cni: 'none' } })

    const { stderr } = await rack.apply([offline, rack.member('a', PLANE, netboot)], '--provision', '--wait')

    expect([stderr, bmc.state.powerLog]).toEqual([expect.stringContaining('lacks the images of Kubernetes'), []])
    expect((await rack.metalman('doctor')).stdout).toMatch(/bundle.*lacks the images of Kubernetes/)
  })

  test("the HTTP port answers /healthz, and an install sets the conditions that others' scripts wait for", async () => {
    await using rack = await startJoinRack()
    const member = rack.member('a')
    delete member.spec.kubernetes
    await rack.apply([member], '--provision')
    await rack.boot('a')
    await rack.phase('a', 'Provisioned')

    const done = ['BootImageWritten', 'CloudInitDone'].map((type) => expect.objectContaining({ type, status: 'True' }))
    expect((await rack.status('a')).conditions).toEqual(expect.arrayContaining(done))
    const operation = async () => (await rack.store.list('MachineOperation'))[0]!.status!
    await rack.until('the operation', async () => (await operation()).phase === 'Complete')
    expect((await operation()).conditions).toEqual(expect.arrayContaining(done))
    expect(await call(`${rack.server().summary.serveUrl}/healthz`)).toMatchObject({ status: 200, text: 'ok' })
  })

  test('a scheduled backup that fails says so on the Cluster', async () => {
    await using rack = await startJoinRack()
    await rack.apply([cluster('c', { backups: { every: '1h' } })])
    const status = { initializedAt: '2026-01-01T00:00:00Z', endpoint: `127.0.0.1:${rack.server().ports.https}` }
    await rack.store.commit([{ action: 'update-status', resource: { ...cluster('c'), status } }])

    const conditionOf = async () =>
      (await rack.store.get('Cluster', 'c'))?.status?.conditions?.find(({ type }) => type === 'BackedUp')
    expect(await rack.until('the condition', conditionOf)).toMatchObject({
      status: 'False',
      message: expect.stringContaining('no etcd member'),
    })
  })
})
