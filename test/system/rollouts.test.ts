import { X509Certificate } from 'node:crypto'
import { mkdir, readFile, symlink, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { kubernetesPrograms } from '../support/kubernetes-programs.ts'
import { type NodeCluster, startNodeCluster } from '../support/node-cluster.ts'

const [OLD, NEW] = ['v1.33.4', 'v1.34.3']
const STEP_MS = 15 * 60_000
const DAY_MS = 86_400_000

let lab: NodeCluster
let programs: string
const jsonOf = async (...words: string[]) => JSON.parse((await lab.succeeds(lab.metalman(...words, '--json'))).stdout)
const upgrade = (binaries: string) => ['upgrade', '--to', NEW, '--binaries', binaries, '--min-ready', '1s']
const nodeStates = () =>
  lab.until('the API', async () => {
    const lines = (await lab.kubectl('get', 'nodes', '--no-headers')).split('\n')
    return lines.map((line) => line.split(/\s+/)).map(([name, state, , , version]) => `${name} ${state} ${version}`)
  })
const leftovers = async () =>
  (await lab.kubectl('-n', 'kube-system', 'get', 'pods,configmaps', '--no-headers'))
    .split('\n')
    .filter((line) => /metalman-(rollout|read)/.test(line) && !line.includes('Terminating'))

beforeAll(async () => {
  programs = await kubernetesPrograms(NEW)
  lab = await startNodeCluster({ members: { 'cp-1': { role: 'control-plane' }, 'w-1': {} }, versions: [OLD, NEW] })
  await lab.bringUp()
  // As on Fedora CoreOS, whose packages put the kubelet there.
  await lab.nodes['w-1'].sh(`mv /opt/bin/kubelet /usr/bin && sed -i s,/opt/bin/kubelet,/usr/bin/kubelet, \
    /etc/systemd/system/kubelet.service && systemctl daemon-reload && mount --bind -o ro /usr /usr`)
}, STEP_MS)

afterAll(() => lab?.[Symbol.asyncDispose](), 120_000)

describe('upgrade', () => {
  test('a dry run prints the plan, and needs no programs', async () => {
    const { steps } = await jsonOf(...upgrade(lab.dir.join('nowhere')), '--dry-run')

    expect(steps.map(({ node, from, to, actions }) => [node, from, to, actions[0]])).toEqual([
      ['cp-1', OLD, NEW, 'kubeadm upgrade apply'],
      ['w-1', OLD, NEW, 'kubeadm upgrade node'],
    ])
    expect(await lab.nodes['cp-1'].sh('ls /opt /var/lib/metalman/tasks 2>&1; true')).not.toMatch(/^(metalman|upgrade)/m)
  })

  test('a skipped minor version and missing programs are refused before anything is touched', async () => {
    expect(await lab.metalman('upgrade', '--to', 'v1.35.0')).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/cannot be skipped\s+.*v1\.34 first/),
    })
    await mkdir(lab.dir.join('empty'))
    expect(await lab.metalman(...upgrade(lab.dir.join('empty')))).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('kubeadm'),
    })
    expect(await lab.kubectl('-n', 'kube-system', 'get', 'configmaps')).not.toContain('metalman-rollout')
  })

  test(
    'a broken kubelet is rolled back and stops the rollout, which no second command can enter',
    async () => {
      const broken = lab.dir.join('broken')
      await mkdir(broken)
      for (const name of ['kubeadm', 'kubectl']) await symlink(join(programs, name), join(broken, name))
      await writeFile(join(broken, 'kubelet'), `#!/bin/sh\necho "panic: ${NEW} is broken" >&2\nexit 2\n`)

      await using command = lab.start(...upgrade(broken))
      await command.waitFor(/cp-1.*programs/, 120_000)
      expect(await lab.metalman('certs', 'renew')).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/the upgrade \(to v1.34.3\) is being run by process/),
      })

      expect(await command.exited).toMatchObject({ status: 1 })
      expect(command.stderr()).toMatch(/stopped at cp-1: kubelet v1.34.3 was rolled back[^]*panic: v1.34.3 is broken/)
      expect(await lab.nodes['cp-1'].sh('kubelet --version; systemctl is-active kubelet')).toBe(
        `Kubernetes ${OLD}\nactive`,
      )
      expect(await lab.nodes['w-1'].sh('ls /opt')).not.toContain('metalman')
    },
    STEP_MS,
  )

  test(
    'a command that is killed in mid-node finishes when it is run again, also where /usr is read-only',
    async () => {
      await using command = lab.start(...upgrade(programs))
      // The task's output is polled, so no one line of it is sure to be shown.
      await command.waitFor(/cp-1: (kubelet: (?!starting the task)\S+ \S+ \S+\s|ready)/, 600_000)
      await command.stop('SIGKILL')

      await lab.succeeds(lab.metalman(...upgrade(programs)))

      expect(await nodeStates()).toEqual([`cp-1 Ready ${NEW}`, `w-1 Ready ${NEW}`])
      expect(JSON.parse(await lab.kubectl('version', '-o', 'json')).serverVersion.gitVersion).toBe(NEW)
      expect(await lab.nodes['w-1'].sh('/usr/bin/kubelet --version; readlink /proc/$(pidof kubelet)/exe')).toBe(
        `Kubernetes ${OLD}\n/opt/bin/kubelet`,
      )
      expect((await jsonOf('cluster', 'list'))[0].spec.version).toBe(NEW)
      expect(await leftovers()).toEqual([])
      expect((await jsonOf(...upgrade(programs))).steps).toEqual([])
    },
    STEP_MS,
  )
})

describe('certs', () => {
  async function servedExpiry() {
    const words = ['-c', 'openssl s_client -connect 10.77.0.11:6443 </dev/null 2>/dev/null']
    return Date.parse(new X509Certificate((await lab.network.run('sh', words)).stdout).validTo)
  }

  test(
    'after a renewal the API serves the new expiry, and a check says that it is near',
    async () => {
      expect(await servedExpiry()).toBeGreaterThan(Date.now() + 364 * DAY_MS)

      await lab.succeeds(lab.metalman('certs', 'renew', '--lifetime', '20d', '--min-ready', '1s'))

      const expiry = await servedExpiry()
      expect((expiry - Date.now()) / DAY_MS).toBeCloseTo(20, 1)
      const check = await lab.metalman('certs', 'check', '--metrics-file', lab.dir.join('certs.prom'))
      expect(check).toMatchObject({ status: 1, stderr: expect.stringMatching(/expire within 30d on cp-1\n/) })
      expect(check.stdout).toMatch(/^w-1 +kubelet-client /m)
      expect(await readFile(lab.dir.join('certs.prom'), 'utf8')).toContain(
        `metalman_node_certificate_expiry_seconds{node="cp-1",certificate="apiserver"} ${expiry / 1000}\n`,
      )
    },
    STEP_MS,
  )

  test(
    'a check that a restart of the kubelet cuts off reads the node again',
    async () => {
      const [node, pipe] = [lab.nodes['w-1'], '/etc/kubernetes/pki/a.crt']
      await node.sh(`mkfifo ${pipe}`)
      const check = lab.metalman('certs', 'check')

      // Opening the pipe waits for the check to read it, and holds the check until the kubelet is gone.
      await node.sh(`{ rm ${pipe} && systemctl restart kubelet; } >${pipe}`)

      expect((await check).stdout).toMatch(/^w-1 +kubelet-client /m)
    },
    STEP_MS,
  )
})

describe('static-pod', () => {
  async function apply({ script, greeting = 'hello', certificate = 'first' }) {
    const volumeMounts = ['config', 'tls', 'extra'].map((name) => ({ name, mountPath: `/${name}` }))
    const pod = {
      metadata: { name: 'edge', annotations: { 'metalman.dev/unrevisioned': 'tls' } },
      spec: {
        terminationGracePeriodSeconds: 1,
        containers: [{ name: 'main', image: lab.registry.shellImage, command: ['sh', '-c', script], volumeMounts }],
        volumes: [
          { name: 'config', configMap: { name: 'edge' } },
          { name: 'tls', secret: { secretName: 'edge' } },
          { name: 'extra', configMap: { name: 'absent', optional: true } },
        ],
      },
    }
    const objects = [
      { kind: 'Pod', ...pod },
      { kind: 'ConfigMap', metadata: { name: 'edge' }, data: { greeting } },
      { kind: 'Secret', metadata: { name: 'edge' }, stringData: { certificate } },
    ]
    const text = objects.map((object) => JSON.stringify({ apiVersion: 'v1', ...object })).join('\n---\n')
    await writeFile(lab.dir.join('edge.yaml'), text)
    const flags = ['--node', 'cp-1', '--node', 'w-1', '--min-ready', '2s', '--startup-timeout', '40s']
    return lab.metalman('static-pod', 'apply', '-f', lab.dir.join('edge.yaml'), ...flags)
  }
  const seenBy = (node: string) =>
    lab.kubectl('exec', `edge-${node}`, '--', 'cat', '/config/greeting', '/tls/certificate')
  const uids = () => lab.kubectl('get', 'pods', '-o', 'jsonpath={.items[*].metadata.uid}')

  test(
    'a revision reaches its nodes, and a new certificate reaches the running pods',
    async () => {
      await lab.succeeds(apply({ script: 'exec pause' }))
      const before = await uids()

      const { stdout } = await lab.succeeds(apply({ script: 'exec pause', certificate: 'second' }))

      expect(stdout).toContain('still revision 1')
      expect([await seenBy('cp-1'), await seenBy('w-1')]).toEqual(['hellosecond', 'hellosecond'])
      expect(await uids()).toBe(before)
    },
    STEP_MS,
  )

  test(
    'a revision that crashes falls back by itself, reaches no second node, and can be rolled back',
    async () => {
      const script = 'echo no such flag; exit 1'

      const { status, stderr } = await apply({ script, greeting: 'broken', certificate: 'second' })

      expect([status, stderr]).toEqual([1, expect.stringMatching(/cp-1: .*fell back to revision 1[^]*no such flag/)])
      await lab.until('revision 1', async () => (await seenBy('cp-1')) === 'hellosecond')
      expect(await lab.nodes['w-1'].sh('ls /etc/kubernetes/static-pod-resources/edge/revisions')).toBe('1')
      const { latest, nodes } = await jsonOf('static-pod', 'status', 'edge')
      expect([latest, ...nodes.map(({ current, lastFailed }) => [current, lastFailed?.revision])]).toEqual([
        2,
        [1, 2],
        [1, undefined],
      ])

      expect(await jsonOf('static-pod', 'rollback', 'edge', '--min-ready', '1s')).toMatchObject({ revision: 3 })
      expect(await seenBy('w-1')).toBe('hellosecond')
    },
    STEP_MS,
  )
})
