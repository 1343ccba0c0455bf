import { type NodeCluster, startNodeCluster } from '../support/node-cluster.ts'

const STEP_MS = 15 * 60_000

let lab: NodeCluster
const get = async (...words: string[]) => JSON.parse(await lab.kubectl('get', ...words, '-o', 'json'))
const statusOf = async (name: string) =>
  JSON.parse((await lab.metalman('machine', 'get', name, '--json')).stdout).status

beforeAll(async () => {
  lab = await startNodeCluster({
    isApart: true,
    members: {
      'cp-1': { role: 'control-plane' },
      'cp-2': { role: 'control-plane', provisioner: 'cloud-init', packages: ['containerd'] },
      'w-1': {
        provisioner: 'cloud-init',
        kubernetes: {
          nodeLabels: { rack: '007', 'node-role.kubernetes.io/storage': '' },
          registerWithTaints: ['disk=slow:PreferNoSchedule'],
        },
      },
    },
    node: {
      featureGates: { RotateKubeletServerCertificate: true },
      files: [{ path: '/etc/greeting', inline: `it's $HOME` }],
      preCommands: ['cp /etc/greeting /root/before'],
      postCommands: ['test -e /etc/kubernetes/kubelet.conf && echo "$KUBECONFIG" >/root/after'],
    },
  })
  await lab.bringUp()
}, STEP_MS)

afterAll(() => lab?.[Symbol.asyncDispose](), 120_000)

test('kubeadm initializes once, then joins a second control plane, then the worker', async () => {
  const joins = (await Promise.all(['cp-1', 'cp-2', 'w-1'].map(statusOf))).map(({ phase, install }) => ({
    phase,
    ...install.join,
  }))

  expect(joins).toMatchObject(['init', 'join', 'join'].map((action) => ({ phase: 'Ready', action })))
  expect(joins[0].joinedAt <= joins[1].grantedAt && joins[1].joinedAt <= joins[2].grantedAt).toBe(true)
  expect(await lab.kubectl('get', 'nodes', '--no-headers')).toMatch(
    /^cp-1 +Ready +control-plane .*\ncp-2 +Ready +control-plane .*\nw-1 +Ready +storage .*v1.34.3$/,
  )
})

test('the cluster is dual-stack, and nothing of it is on the boot network', async () => {
  const { items } = await get('nodes')
  const addresses = items.map(({ status }) => status.addresses.filter(({ type }) => type === 'InternalIP'))
  expect(addresses).toMatchObject([11, 12, 13].map((n) => [{ address: `10.78.0.${n}` }, { address: `fd00:78::${n}` }]))
  expect(items[2].spec.podCIDRs).toEqual([expect.stringMatching(/^10\.244\./), expect.stringMatching(/^fd00:244:/)])
  expect(await lab.kubectl('config', 'view')).toContain('https://10.78.0.11:6443')
  const manifests = await lab.nodes['cp-2'].sh('cat /etc/kubernetes/manifests/*')
  expect(manifests).toContain('--initial-advertise-peer-urls=https://10.78.0.12:2380')
  expect(manifests).not.toMatch(/10\.77\.0\.1\d/)
})

test('nodes run the downloaded containerd 2, or their own with the downloaded runc', async () => {
  const runtimes = (await get('nodes')).items.map(({ status }) => status.nodeInfo.containerRuntimeVersion)
  expect(runtimes.map((runtime) => runtime.slice(0, 14))).toEqual([2, 1, 2].map((major) => `containerd://${major}`))
  expect(await lab.nodes['cp-2'].sh('command -v runc')).toBe('/opt/bin/runc')
  expect(await lab.nodes['w-1'].sh('cat /etc/containerd/config.toml')).toContain(`"${lab.registry.shellImage}"`)
})

test(
  'a pod runs on the worker, whose serving certificate is approved',
  async () => {
    await lab.kubectl(
      'run',
      'hello',
      '--image',
      lab.registry.shellImage,
      '--command',
      '--',
      'sh',
      '-c',
      'echo hello; exec pause',
    )

    await lab.until("the pod's log", async () => (await lab.kubectl('logs', 'hello')) === 'hello')

    expect((await get('pod', 'hello')).spec.nodeName).toBe('w-1')
  },
  STEP_MS,
)

test("the nodes have the operator's settings, and keep no credential that they do not need", async () => {
  const { metadata, spec } = await get('node', 'w-1')
  expect(metadata.labels).toMatchObject({ rack: '007' })
  expect(spec).toMatchObject({
    providerID: expect.stringMatching(/^metalman:/),
    taints: expect.arrayContaining([{ key: 'disk', value: 'slow', effect: 'PreferNoSchedule' }]),
  })
  expect(await lab.nodes['w-1'].sh('cat /root/before; cat /var/lib/kubelet/config.yaml')).toMatch(
    /^it's \$HOME[^]*RotateKubeletServerCertificate: true/,
  )
  expect(await lab.nodes['cp-2'].sh('cat /root/after')).toBe('/etc/kubernetes/admin.conf')

  expect(await lab.nodes['w-1'].sh('find /etc/kubernetes/pki /etc/metalman -name "*.key" -o -name "ca.*"')).toBe(
    '/etc/kubernetes/pki/ca.crt',
  )
  expect(await lab.nodes['w-1'].sh('ls /etc/metalman/node')).not.toMatch(/authorization|bootstrap/)
  const tokens = JSON.parse((await lab.metalman('token', 'list', '--json')).stdout)
  expect(tokens.filter(({ expiresAt }) => !(Date.parse(expiresAt) < Date.now()))).toEqual([])
})

test(
  'a worker is drained, installed again, and joins by plain kubelet bootstrap',
  async () => {
    const before = await get('node', 'w-1')
    await lab.edit((spec) => (spec.bootstrap = { method: 'kubelet' }))

    const repave = lab.metalman('machine', 'repave', 'w-1', '--yes', '--wait')
    await lab.until('the drain', async () => (await statusOf('w-1')).install.stage === 'Netbooting')
    expect((await get('pods')).items).toEqual([])
    await lab.install('w-1')
    await lab.succeeds(repave)

    const after = await get('node', 'w-1')
    expect(after.metadata.uid).not.toBe(before.metadata.uid)
    expect(after.spec).toMatchObject({ taints: expect.arrayContaining([expect.objectContaining({ key: 'disk' })]) })
    expect(after.spec.unschedulable).toBeUndefined()
    expect(await statusOf('w-1')).toMatchObject({ phase: 'Ready', install: { join: { method: 'kubelet' } } })
  },
  STEP_MS,
)

test(
  "a control plane leaves with its etcd member, but not the one at the API's address nor the last",
  async () => {
    const refused = (reason: RegExp) => ({ status: 1, stderr: expect.stringMatching(reason) })
    expect(await lab.metalman('machine', 'delete', 'cp-1', '--yes')).toMatchObject(
      refused(/at its address.*\s+.*--force/),
    )

    await lab.succeeds(lab.metalman('machine', 'delete', 'cp-2', '--yes', '--wait', '--timeout', '4m'))
    await lab.nodes['cp-2'][Symbol.asyncDispose]()

    // Without a quorum the API could not write.
    await lab.kubectl('create', 'configmap', 'still-writable')
    expect((await get('nodes')).items.map(({ metadata }) => metadata.name)).toEqual(['cp-1', 'w-1'])
    expect(await lab.metalman('machine', 'repave', 'cp-1', '--yes')).toMatchObject(refused(/last control plane/))
  },
  STEP_MS,
)
