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
      expect(await jsonOf('cluster', 'backup', '--list')).toMatchObject([{ occasion: 'upgrade' }])
      expect((await jsonOf(...upgrade(programs))).steps).toEqual([])
    },
    STEP_MS,
  )
})

test("a backup goes through the API where etcd's port is closed to this host", async () => {
  const rules =
    'add table t; add chain t out { type filter hook output priority 0; }; add rule t out tcp dport 2379 reject'
  await lab.network.mustRun('nft', [rules])

  expect(await jsonOf('cluster', 'backup')).toMatchObject({ member: 'cp-1', version: NEW })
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

  test(
    'serve-pxe makes a revision when a ConfigMap of the cluster changes, and delete takes the pod away',
    async () => {
      await lab.edit((spec) => (spec.rollouts = { minReady: '1s' }))
      await lab.kubectl('create', 'configmap', 'absent', '--from-literal=late=here')
      const late = async () => (await lab.kubectl('exec', 'edge-w-1', '--', 'cat', '/extra/late')) === 'here'
      await lab.until('the new file', late)
      await lab.until('the events', async () => /StaticPodUpdated +node\/w-1/.test(await lab.kubectl('get', 'events')))

      expect(await jsonOf('static-pod', 'delete', 'edge', '--yes')).toEqual({ name: 'edge', nodes: ['cp-1', 'w-1'] })

      expect(await lab.nodes['w-1'].sh('ls /etc/kubernetes/{manifests,static-pod-resources}')).not.toContain('edge')
      expect(await lab.kubectl('get', 'pods,secrets,configmaps', '-A')).not.toContain('edge')
    },
    STEP_MS,
  )
})

describe('cluster reconfigure', () => {
  const reconfigure = () => lab.metalman('cluster', 'reconfigure', '--yes', '--min-ready', '1s', '--json')
  const apiFlags = () => lab.nodes['cp-1'].sh('tr "\\0" " " </proc/$(pidof kube-apiserver)/cmdline')
  const withFlag = (name: string) => (spec: any) => {
    const flag = `apiServer: {extraArgs: [{name: ${name}, value: 2h}]}\netcd:`
    spec.controlPlane.kubeadmConfig = spec.controlPlane.kubeadmConfig.replace(/(?:apiServer:.*\n)?etcd:/, flag)
  }

  test(
    'an API server flag, a SAN, a kubelet setting and a mirror are rolled out',
    async () => {
      expect((await jsonOf('cluster', 'reconfigure', '--dry-run')).steps).toEqual([])
      const { stderr } = await lab.edit((spec) => {
        withFlag('event-ttl')(spec)
        spec.controlPlane.certSANs = ['api.example.com']
        spec.controlPlane.kubeadmConfig = spec.controlPlane.kubeadmConfig.replace('evictionHard', 'maxPods: 77\n$&')
        spec.node.registryMirrors.push('mirror.example.com')
      })
      expect(stderr).toContain('cluster reconfigure lab')

      const { steps } = JSON.parse((await lab.succeeds(reconfigure())).stdout)

      expect(steps.map(({ parts }) => parts.join())).toEqual(['files,kubelet,control-plane', 'files,kubelet'])
      expect(await apiFlags()).toContain('--event-ttl=2h')
      await lab.kubectl('--tls-server-name', 'api.example.com', 'get', 'nodes')
      const pods = () => lab.kubectl('get', 'nodes', '-o', 'jsonpath={.items[*].status.capacity.pods}')
      await lab.until('the new capacity', async () => (await pods()) === '77 77')
      expect(await lab.nodes['w-1'].sh('cat /etc/containerd/certs.d/docker.io/*')).toContain('mirror.example.com')
      expect(await lab.kubectl('-n', 'kube-system', 'get', 'cm', 'kubeadm-config', '-o', 'yaml')).toContain('event-ttl')
    },
    STEP_MS,
  )

  test(
    'a flag that the API server does not know is rolled back',
    async () => {
      await lab.edit(withFlag('event-tll'))

      const { status, stderr } = await reconfigure()

      expect([status, stderr]).toEqual([1, expect.stringMatching(/rolled back, because kube-apiserver[^]*event-tll/)])
      expect(await apiFlags()).toContain('--event-ttl=2h')
      expect(await lab.kubectl('-n', 'kube-system', 'get', 'cm', 'kubeadm-config', '-o', 'yaml')).toContain('event-ttl')
    },
    STEP_MS,
  )

  test(
    'a config that containerd refuses is rolled back, with the files that came with it',
    async () => {
      const files = ['/etc/containerd/config.toml', '/etc/motd.new'].map((path) => ({ path, inline: 'not toml' }))
      await lab.edit((spec) => {
        withFlag('event-ttl')(spec)
        spec.node.worker = { files }
      })

      expect((await reconfigure()).stderr).toMatch(/w-1: the settings were rolled back, because containerd/)

      expect(await lab.nodes['w-1'].sh('systemctl is-active containerd; ls /etc | grep motd.new; true')).toBe('active')
    },
    STEP_MS,
  )
})

describe('cluster reboot', () => {
  const bootId = () => lab.nodes['w-1'].sh('cat /proc/sys/kernel/random/boot_id')
  async function reboot(hook: string, ...flags: string[]) {
    await writeFile(lab.dir.join('hook.sh'), hook)
    const own = ['--node', 'w-1', '--min-ready', '1s', '--hook', lab.dir.join('hook.sh')]
    return lab.metalman('cluster', 'reboot', ...own, ...flags)
  }

  test(
    'a node is drained, patched and rebooted, unless its hook fails or data would be lost',
    async () => {
      const before = await bootId()
      // It tolerates the cordon, and so comes straight back.
      const pod = { nodeName: 'w-1', terminationGracePeriodSeconds: 1, tolerations: [{ operator: 'Exists' }] }
      await lab.kubectl('create', 'deployment', 'clingy', '--image', lab.registry.shellImage, '--replicas=0')
      await lab.kubectl(
        'patch',
        'deployment/clingy',
        '-p',
        JSON.stringify({ spec: { replicas: 1, template: { spec: pod } } }),
      )
      await lab.kubectl('run', 'bare', '--image', lab.registry.shellImage, '--overrides', JSON.stringify({ spec: pod }))
      expect((await reboot('true', '--yes', '--refuse-data-loss')).stderr).toMatch(/would delete.*default\/bare/)
      expect(await reboot('true')).toMatchObject({ status: 2, stderr: expect.stringContaining('default/bare') })
      expect((await reboot('echo no such package; exit 100', '--yes')).stderr).toMatch(/with 100[^]*no such package/)
      expect(await bootId()).toBe(before)

      await lab.succeeds(reboot('#!/bin/sh\r\ntouch /root/patched\r\n', '--yes'))

      expect(await bootId()).not.toBe(before)
      expect(await lab.nodes['w-1'].sh('ls /root')).toContain('patched')
      expect((await nodeStates())[1]).toBe(`w-1 Ready ${NEW}`)
      const events = await lab.kubectl('get', 'events', '--field-selector=reason=SuccessfulCreate', '--no-headers')
      expect(events.match(/clingy/g)!.length).toBeLessThanOrEqual(6)
    },
    STEP_MS,
  )
})
