// One cluster's life: from a bundle, behind a virtual address, through the loss of one control plane and then of all.
import { cp, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { BIN, cleanEnvironment } from '../support/cli.ts'
import { keepalivedCache } from '../support/kubernetes-programs.ts'
import { type NodeCluster, startNodeCluster } from '../support/node-cluster.ts'
import { mustRun } from '../support/process.ts'
import { until } from '../support/wait.ts'

const STEP_MS = 15 * 60_000
const VIP = '10.77.0.100'
const PLANES = ['cp-1', 'cp-2', 'cp-3']
const SECRET = 'written-before-the-snapshot'

let lab: NodeCluster
const jsonOf = async (...words: string[]) => JSON.parse((await lab.succeeds(lab.metalman(...words, '--json'))).stdout)
const uidOf = (...words: string[]) => lab.kubectl('get', ...words, '-o', 'jsonpath={.metadata.uid}')
const greetingOn = (node: string) => lab.kubectl('exec', `edge-${node}`, '--', 'cat', '/config/greeting', '/tls/key')

async function holders() {
  const holding = PLANES.map(async (name) => (await lab.nodes[name]!.shell(`ip -o address show to ${VIP}`)).stdout)
  const addresses = await Promise.all(holding.map((one) => one.catch(() => '')))
  return PLANES.filter((_, index) => addresses[index])
}

beforeAll(async () => {
  const keepalived = await keepalivedCache()
  const plane = { role: 'control-plane' }
  lab = await startNodeCluster({
    members: { 'cp-1': plane, 'cp-2': { ...plane, provisioner: 'cloud-init' }, 'cp-3': plane, 'w-1': {} },
    controlPlane: { vip: VIP, encryptSecrets: true, auditLog: true },
    node: { controlPlane: { files: [{ path: '/etc/only-here', inline: 'x' }] } },
    offline: true,
  })
  // As on a laptop with internet, which has a store of its own.
  const [bundle, env] = [lab.dir.join('bundle'), cleanEnvironment(lab.dir.join('laptop'))]
  await cp(keepalived, bundle, { recursive: true })
  await lab.network.mustRun(process.execPath, [BIN, 'apply', '-f', lab.dir.join('cluster.json')], { env })
  await lab.network.mustRun(process.execPath, [BIN, 'image', 'bundle', bundle], { env, timeout: STEP_MS })
  await lab.registry.stop()
  await cp(bundle, join(lab.stateDir, 'cache'), { recursive: true })
  await lab.bringUp()
}, STEP_MS)

afterAll(() => lab?.[Symbol.asyncDispose](), 120_000)

test('a cluster comes up from a bundle with no registry in reach, behind one holder of its address', async () => {
  expect((await lab.kubectl('get', 'nodes', '--no-headers')).match(/ Ready /g)).toHaveLength(4)
  expect(await lab.kubectl('config', 'view')).toContain(`https://${VIP}:6443`)
  // On a busy host the first may have lost it already.
  expect(await holders()).toHaveLength(1)
  const files = ['cp-2', 'w-1'].map((name) =>
    lab.nodes[name]!.sh('ls /etc/only-here /etc/metalman/node/vip.sh | wc -l'),
  )
  expect(await Promise.all(files)).toEqual(['2', '0'])
})

test('a Secret is encrypted in the backup, and its writing is in the audit log', async () => {
  await lab.kubectl('create', 'secret', 'generic', 'kept', `--from-literal=value=${SECRET}`)
  const { path } = await jsonOf('cluster', 'backup')

  const snapshot = await mustRun('sh', ['-c', 'tar -xOf "$0" etcd.db | tr -cd "[:print:]"', path], {
    maxBuffer: 2 ** 28,
  })
  expect([snapshot.includes('k8s:enc:secretbox:v1:key1'), snapshot.includes(SECRET)]).toEqual([true, false])
  const logs = ['cp-1', 'cp-2', 'cp-3'].map((name) =>
    lab.nodes[name]!.sh('grep -h kept /var/log/kubernetes/audit/* || :'),
  )
  expect((await Promise.all(logs)).join()).toContain('"name":"kept"')
})

test(
  'the address leaves a node whose API server hangs',
  async () => {
    const [holder] = await holders()
    await lab.nodes[holder]!.sh('kill -STOP $(pidof kube-apiserver)')
    await lab.until('another holder', async () => {
      const now = await holders()
      return now.length === 1 && now[0] !== holder
    })
    await lab.nodes[holder]!.sh('kill -CONT $(pidof kube-apiserver)')
    await lab.until('the API', () => lab.kubectl('get', '--raw', '/readyz'))

    expect(await holders()).not.toContain(holder)
  },
  STEP_MS,
)

test(
  'the API answers again within 10 s of the death of its holder, which once repaved gets its static pods back',
  async () => {
    const volumes = [
      { name: 'config', configMap: { name: 'edge' } },
      { name: 'tls', secret: { secretName: 'edge' } },
    ]
    const volumeMounts = volumes.map(({ name }) => ({ name, mountPath: `/${name}` }))
    const containers = [{ name: 'main', image: lab.registry.shellImage, volumeMounts }]
    const metadata = { name: 'edge', annotations: { 'metalman.dev/unrevisioned': 'tls' } }
    const items = [
      { apiVersion: 'v1', kind: 'Pod', metadata, spec: { terminationGracePeriodSeconds: 1, containers, volumes } },
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'edge' }, stringData: { key: '+key' } },
    ]
    await writeFile(lab.dir.join('edge.json'), JSON.stringify({ items }))
    await lab.kubectl('create', 'configmap', 'edge', '--from-literal=greeting=hello')
    await lab.edit((spec) => (spec.rollouts = { minReady: '1s' }))
    await jsonOf('static-pod', 'apply', '-f', lab.dir.join('edge.json'))

    const [holder] = await holders()
    await lab.kill(holder)
    const killedAt = performance.now()
    const ask = ['--silent', '--fail', '--insecure', '--noproxy', '*', '--max-time', '1', `https://${VIP}:6443/livez`]
    await until('the API', async () => (await lab.network.run('curl', ask)).status === 0, 60_000, 100)
    const seconds = (performance.now() - killedAt) / 1000

    expect(seconds).toBeLessThan(10)
    expect(await holders()).toHaveLength(1)
    const repave = lab.metalman('machine', 'repave', holder, '--yes', '--wait')
    await Promise.race([lab.succeeds(repave), lab.install(holder)])
    await lab.succeeds(repave)
    await lab.until('the static pod', async () => (await greetingOn(holder)) === 'hello+key')
  },
  STEP_MS,
)

test(
  'with all control planes destroyed, a restore brings back what was written, and the worker is not reinstalled',
  async () => {
    const { path } = await jsonOf('cluster', 'backup')
    await lab.kubectl('create', 'configmap', 'written-afterwards')
    const worker = async () => [await uidOf('node', 'w-1'), await lab.nodes['w-1']!.sh('pidof kubelet')]
    const [before, restore] = [await worker(), ['cluster', 'restore', 'lab', '--from', path, '--yes']]
    const chosen = [...PLANES.map((name) => `--fenced=${name}`), '--machine=cp-3', '--machine=cp-1']
    expect((await lab.metalman(...restore, ...chosen)).stderr).toMatch(/works, and would lose[^]*--force/)
    for (const name of PLANES) await lab.kill(name)

    const restoring = lab.succeeds(lab.metalman(...restore, ...chosen))
    for (const name of ['cp-3', 'cp-1']) await Promise.race([restoring, lab.install(name)])
    await restoring

    expect(atob(await lab.kubectl('get', 'secret', 'kept', '-o', 'jsonpath={.data.value}'))).toBe(SECRET)
    expect(await lab.kubectl('get', 'configmaps')).not.toContain('written-afterwards')
    expect(await lab.kubectl('get', 'nodes', '--no-headers')).toMatch(/^cp-1 +Ready .*\ncp-3 +Ready .*\nw-1 +Ready .*$/)
    expect(await worker()).toEqual(before)
    await lab.kubectl('run', 'later', '--image', lab.registry.shellImage)
    await lab.kubectl('wait', '--for=condition=Ready', 'pod/later', '--timeout=3m')
    await lab.until('the static pod', async () => (await greetingOn('cp-3')) === 'hello+key')
    expect((await jsonOf('cluster', 'list'))[0].status.restore).toBeUndefined()
  },
  STEP_MS,
)
