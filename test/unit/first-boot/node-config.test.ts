import fc from 'fast-check'
import { parse, parseAllDocuments } from 'yaml'
import { parseSubnets, subnetsHold, subnetsOverlap } from '../../../src/api/subnets.ts'
import { withFlannelSubnet } from '../../../src/cluster/cni.ts'
import { shellWord } from '../../../src/cluster/kubeconfig.ts'
import { numberToIpv4 } from '../../../src/common/ipv4.ts'
import { nodeAdditions } from '../../../src/first-boot/node/files.ts'
import { nodeModelOf } from '../../../src/first-boot/node/model.ts'
import { planJoin } from '../../../src/first-boot/node/plan.ts'
import { parseObjects } from '../../../src/kube/parse.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { withEmptyStore } from '../../support/first-boot.ts'
import { cluster } from '../../support/join-rack.ts'
import { machine } from '../../support/machines.ts'
import { mustRun } from '../../support/process.ts'

function member(kubernetes = {}) {
  const made = machine('n1', { mac: '52:54:00:00:00:01', ipv4: '10.0.0.11', subnetMask: '255.255.255.0' })
  made.spec.kubernetes = { clusterRef: { name: 'c' }, ...kubernetes }
  return made
}

const running = (spec: object, info = {}) => ({
  ...cluster('c', { inCluster: true, ...spec }),
  status: { info: { server: 'https://api:6443', version: 'v1.34.3', madeByKubeadm: true, ...info } },
})

async function filesOf(target: any, kubernetes = {}) {
  const one = member(kubernetes)
  const model = nodeModelOf(one, target, planJoin(one, target, {}), { install: 'i1', apiServer: undefined })
  const { files } = await withEmptyStore((store) => nodeAdditions(store, target, model, undefined))
  return Object.fromEntries(files.map(({ path, bytes }) => [path.replace('/etc/metalman/node/', ''), String(bytes)]))
}

test("a control plane's kubeadm config has the cluster's settings, with the operator's laid over them", async () => {
  const kubeadmConfig = 'kind: ClusterConfiguration\napiServer: {extraArgs: [{name: v, value: "2"}]}'
  const controlPlane = { endpoint: 'api:443', certSANs: ['k8s'], nodePortRange: '20000-21000', kubeadmConfig }
  const nodeLabels = { rack: '007', 'node-role.kubernetes.io/db': '' }
  const files = await filesOf(cluster('c', { controlPlane }), { role: 'control-plane', nodeLabels })

  const [init, settings] = parseAllDocuments(files['kubeadm-init.yaml']).map((document) => document.toJS())
  expect(settings).toMatchObject({
    controlPlaneEndpoint: 'api:443',
    apiServer: { certSANs: ['k8s'], extraArgs: [{ value: '20000-21000' }, { name: 'v', value: '2' }] },
  })
  expect(init.localAPIEndpoint).toEqual({ advertiseAddress: '10.0.0.11', bindPort: 6443 })
  expect(init.nodeRegistration.kubeletExtraArgs).toContainEqual({
    name: 'node-labels',
    value: 'rack=007,metalman.dev/install=i1',
  })
  expect(files['/etc/sysctl.d/90-kubernetes.conf']).toContain('20000-21000')
})

test("every node setting reaches a worker's files", async () => {
  const node = {
    clusterDNS: ['169.254.20.10'],
    httpProxy: 'http://proxy:3128',
    noProxy: ['.corp'],
    insecureRegistries: ['old:5000'],
    registryMirrors: ['mirror.corp', '*=https://all.corp/v2/cache'],
    pauseImage: 'old:5000/pause:3',
    featureGates: { NodeSwap: true },
    externalCloudProvider: true,
    taints: ['a=b:NoSchedule'],
  }
  const files = await filesOf(running({ node }, { madeByKubeadm: false }))
  const hosts = (registry: string) => files[`/etc/containerd/certs.d/${registry}/hosts.toml`]

  expect(parse(files['kubelet.yaml'])).toMatchObject({
    clusterDNS: ['169.254.20.10'],
    featureGates: { NodeSwap: true },
    registerWithTaints: [{ key: 'a', value: 'b', effect: 'NoSchedule' }],
  })
  expect(files['kubelet-flags']).toContain('--cloud-provider=external')
  expect(files['proxy.env']).toMatch(/NO_PROXY=.corp,.*10.96.0.0\/12,10.0.0.11\/24,api\n/)
  for (const major of [1, 2]) expect(files[`containerd-${major}.toml`]).toContain('"old:5000/pause:3"')
  expect(hosts('old:5000')).toContain('skip_verify = true')
  expect(hosts('docker.io')).toContain('[host."https://mirror.corp"]')
  expect(hosts('_default')).toContain('override_path = true')
  expect(Object.keys(files).filter((path) => path.includes('kubeadm'))).toEqual([])
})

test.each([
  [running({}), { version: 'v1.35.0' }, /cannot join an API server of v1.34.3/],
  [running({}, { madeByKubeadm: false }), { version: 'v1.30.0' }, /cannot join an API server/],
  [running({}, { madeByKubeadm: false }), { role: 'control-plane' }, /kubeadm did not make/],
  [cluster('c', { controlPlane: { podSubnet: '10.0.0.0/16' } }), {}, /lies in the cluster's podSubnet/],
])('a join that could not work is refused: %#', (target, kubernetes, fault) => {
  expect(() => planJoin(member(kubernetes), target, {})).toThrow(fault)
})

test("ignition render --machine shows the node's files, and no credential", async () => {
  await using dir = await tempDir({ 'rack.json': JSON.stringify([cluster('c'), member({ role: 'control-plane' })]) })
  const metalman = metalmanIn(dir.join('state'))
  await metalman(['apply', '-f', dir.join('rack.json')])

  const { storage, systemd } = JSON.parse((await metalman(['ignition', 'render', '--machine', 'n1'])).stdout)

  const paths = storage.files.map(({ path }) => path)
  expect(paths).toContain('/etc/metalman/node/kubeadm-init.yaml')
  expect(paths.filter((path) => /authorization|\.key$/.test(path))).toEqual([])
  expect(systemd.units).toContainEqual(expect.objectContaining({ name: 'metalman-join.service', enabled: true }))
})

test('Flannel is given the pod subnet, and a manifest that kubectl would refuse is refused', () => {
  const manifest = `{apiVersion: v1, kind: ConfigMap, metadata: {name: f},
    data: {net-conf.json: '{"Network":"x","a":1}'}}`
  const [changed]: any = withFlannelSubnet(parseObjects(manifest, 'f'), '10.8.0.0/16')

  expect(JSON.parse(changed.data['net-conf.json'])).toEqual({ Network: '10.8.0.0/16', a: 1 })
  for (const text of ['', '<html>', 'kind: Pod', 'a: [']) expect(() => parseObjects(text, 'f')).toThrow(/^f /)
})

test('a subnet holds exactly its own addresses', () => {
  const address = fc.integer({ min: 0, max: 2 ** 32 - 1 })
  const holds = fc.property(address, fc.integer({ min: 1, max: 28 }), address, (inside, prefix, other) => {
    const first = (value: number) => value - (value % 2 ** (32 - prefix))
    const subnet = `${numberToIpv4(first(inside))}/${prefix}`
    expect(parseSubnets(subnet)).toHaveLength(1)
    expect(subnetsHold(subnet, numberToIpv4(inside))).toBe(true)
    expect(subnetsOverlap(subnet, `${numberToIpv4(first(other))}/${prefix}`)).toBe(first(other) === first(inside))
  })
  fc.assert(holds, { seed: 6 })
})

test('any text is one word to a shell', async () => {
  const texts = fc.sample(fc.string({ unit: fc.constantFrom(...`a '"\\$\`\n*~#;!é=`.split('')) }), {
    seed: 6,
    numRuns: 300,
  })

  const printed = await mustRun('sh', ['-c', `printf '%s\\0' ${texts.map(shellWord).join(' ')}`])

  expect(printed.split('\0').slice(0, -1)).toEqual(texts)
})

test("a node's system does not update by itself, unless the cluster allows that", async () => {
  const paths = ['/etc/flatcar/update.conf', '/etc/zincati/config.d/90-metalman.toml']
  const updateFiles = async (node: object) => {
    const files = await filesOf(running({ node }))
    return paths.map((path) => files[path])
  }
  expect(await updateFiles({})).toEqual([expect.stringContaining('=off'), expect.stringContaining('enabled = false')])
  expect(await updateFiles({ automaticUpdates: true })).toEqual([undefined, undefined])
})

test('kubeadm 1.31 is told not to ask for conntrack', async () => {
  const files = await filesOf(running({}, { version: 'v1.31.9' }))
  expect(parse(files['kubeadm-join.yaml']).nodeRegistration.ignorePreflightErrors).toContain('FileExisting-conntrack')
})
