// On namespace nodes, but too slow for every run: what only a cluster of several control planes shows.
import { kubernetesPrograms } from '../support/kubernetes-programs.ts'
import { type NodeCluster, startNodeCluster } from '../support/node-cluster.ts'

const [OLD, NEW] = ['v1.33.4', 'v1.34.3']
const STEP_MS = 30 * 60_000
const PACE = ['--allow-outage', '--min-ready', '1s', '--yes']

let lab: NodeCluster

beforeAll(async () => {
  const plane = { role: 'control-plane' }
  lab = await startNodeCluster({ members: { 'cp-1': plane, 'cp-2': plane }, versions: [OLD, NEW] })
  await lab.bringUp()
}, STEP_MS)

afterAll(() => lab?.[Symbol.asyncDispose](), 120_000)

test(
  'every API server is upgraded before the first kubelet, although no serve-pxe runs and a certificate has lapsed',
  async () => {
    await lab.server.stop()
    await lab.nodes['cp-2'].sh('rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet')

    const { stderr } = await lab.succeeds(
      lab.metalman('upgrade', '--to', NEW, '--binaries', await kubernetesPrograms(NEW), ...PACE),
    )

    expect(stderr).toContain('approved a new serving certificate for the kubelet of cp-2')
    const steps = [...new Set(stderr.match(/^cp-\d: kube(?:adm|let)/gm))].map((line) => line.slice(6))
    expect(steps).toEqual(['kubeadm', 'kubeadm', 'kubelet', 'kubelet'])
    expect((await lab.kubectl('get', 'nodes')).match(new RegExp(` Ready .*${NEW}`, 'g'))).toHaveLength(2)
  },
  STEP_MS,
)

test(
  'the control plane that holds the address of the API is rebooted once',
  async () => {
    await lab.succeeds(lab.metalman('cluster', 'reboot', '--node', 'cp-1', ...PACE))

    const events = await lab.kubectl(
      'get',
      'events',
      '--field-selector=reason=Rebooted',
      '-o',
      'jsonpath={.items[*].message}',
    )
    expect(events.match(/Node cp-1 has been rebooted/g)).toHaveLength(1)
    expect(await lab.kubectl('get', 'node', 'cp-1')).toMatch(/ Ready /)
  },
  STEP_MS,
)
