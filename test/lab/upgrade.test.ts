import { mkdir, symlink, writeFile } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { nodePrograms } from '../support/kubernetes-programs.ts'
import { type NodeCluster, startNodeCluster } from '../support/node-cluster.ts'

const [OLD, NEW] = ['v1.33.4', 'v1.34.3']
const TEST_MS = 60 * 60_000
const plane = { role: 'control-plane' }

const jsonOf = async (lab: NodeCluster, ...words: string[]) =>
  JSON.parse((await lab.succeeds(lab.metalman(...words, '--json'))).stdout)

async function nodeStates(lab: NodeCluster) {
  const lines = (await lab.until('the API', () => lab.kubectl('get', 'nodes', '--no-headers'))).split('\n')
  return lines.map((line) => line.split(/\s+/)).map(([name, state, , , version]) => `${name} ${state} ${version}`)
}

async function apply(lab: NodeCluster, manifest: object) {
  await writeFile(lab.dir.join('change.json'), JSON.stringify(manifest))
  await lab.succeeds(lab.metalman('apply', '-f', lab.dir.join('change.json')))
}

/** Two replicas that are slow to get Ready, of which one must stay. */
async function startWorkload(lab: NodeCluster) {
  const [labels, metadata] = [{ app: 'web' }, { name: 'web' }]
  const command = ['sh', '-c', 'trap exit TERM; sleep 8; touch /ready; while :; do sleep 1; done']
  const readinessProbe = { exec: { command: ['test', '-e', '/ready'] }, periodSeconds: 2, timeoutSeconds: 20 }
  const containers = [{ name: 'web', image: lab.registry.shellImage, command, readinessProbe }]
  const selector = { matchLabels: labels }
  const template = { metadata: { labels }, spec: { containers } }
  const items = [
    { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { replicas: 2, selector, template } },
    { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata, spec: { minAvailable: 1, selector } },
  ]
  await writeFile(lab.dir.join('web.json'), JSON.stringify({ apiVersion: 'v1', kind: 'List', items }))
  await lab.kubectl('apply', '-f', lab.dir.join('web.json'))
  await lab.kubectl('rollout', 'status', 'deployment/web')
}

/** From the nodes' process tables, which do not depend on the API. */
async function servingReplicas(lab: NodeCluster) {
  const count = 'for pid in $(pgrep -f "^sh -c trap exit"); do ls /proc/$pid/root/ready; done 2>/dev/null | wc -l'
  const counts = await Promise.all(['w-1', 'w-2'].map((name) => lab.nodes[name].sh(count)))
  return Number(counts[0]) + Number(counts[1])
}

test(
  'three control planes and two workers are upgraded by a kubeconfig alone, and a budget keeps a replica serving',
  async () => {
    const members = { 'cp-1': plane, 'cp-2': plane, 'cp-3': plane, 'w-1': {}, 'w-2': {} }
    await using lab = await startNodeCluster({ members, versions: [OLD, NEW] })
    await lab.bringUp()
    await lab.server[Symbol.asyncDispose]()
    await startWorkload(lab)
    const flags = ['--to', NEW, '--kubeconfig', lab.kubeconfig, '--binaries', await nodePrograms(NEW)]

    // Both workers may go at once, so only the budget protects the workload.
    await using command = lab.start('upgrade', ...flags, '--max-unavailable', '2', '--json')
    const seen = new Set<number>()
    while (command.isRunning()) seen.add((await Promise.all([servingReplicas(lab), sleep(500)]))[0])

    await lab.succeeds(command.exited.then(({ status }) => ({ status, stdout: '', stderr: command.stderr() })))
    expect(await nodeStates(lab)).toEqual(Object.keys(members).map((name) => `${name} Ready ${NEW}`))
    expect(Math.min(...seen)).toBe(1)
    const planes = JSON.parse(command.stdout()).nodes.filter(({ node }) => node.startsWith('cp-'))
    expect(planes.slice(1).map(({ startedAt }, index) => startedAt >= planes[index].endedAt)).toEqual([true, true])
  },
  TEST_MS,
)

describe('with a server', () => {
  let lab: NodeCluster
  const annotationsOf = async (name: string) => (await jsonOf(lab, 'machine', 'get', name)).metadata.annotations ?? {}
  const answer = (name: string, key: string, wanted: string) =>
    lab.until(`${key} of ${name}`, async () => (await annotationsOf(name))[`metalman.dev/${key}`] === wanted, 900_000)
  const update = (name: string, ...flags: string[]) => lab.succeeds(lab.metalman('machine', 'update', name, ...flags))

  async function changeCluster(change: object) {
    const [cluster] = await jsonOf(lab, 'cluster', 'list')
    await apply(lab, { ...cluster, spec: { ...cluster.spec, ...change } })
  }

  beforeAll(async () => {
    lab = await startNodeCluster({ members: { 'cp-1': plane, 'w-1': {}, 'w-2': {} }, versions: [OLD, NEW] })
    await lab.bringUp()
    await mkdir(lab.dir.join('programs'))
    for (const version of [OLD, NEW]) await symlink(await nodePrograms(version), lab.dir.join('programs', version))
    await changeCluster({ binaries: { source: lab.dir.join('programs') }, rollouts: { minReady: '1s' } })
  }, TEST_MS)

  afterAll(() => lab?.[Symbol.asyncDispose](), 120_000)

  test(
    'an annotated pool waits for its annotated control plane, and both answer',
    async () => {
      await update('w-1', '--label', 'pool=a')
      const metadata = { name: 'a', annotations: { 'metalman.dev/upgrade-to': NEW } }
      const spec = { clusterRef: { name: 'lab' }, selector: { matchLabels: { pool: 'a' } } }
      await apply(lab, { apiVersion: 'metalman.dev/v1alpha1', kind: 'MachinePool', metadata, spec })
      await lab.until('the pool', async () => /may not be newer/.test((await lab.metalman('pool', 'list')).stdout))

      await update('cp-1', '--annotation', `metalman.dev/upgrade-to=${NEW}`)

      await answer('w-1', 'upgrade-status', 'done')
      expect(await nodeStates(lab)).toEqual([`cp-1 Ready ${NEW}`, `w-1 Ready ${NEW}`, `w-2 Ready ${OLD}`])
      expect(await annotationsOf('cp-1')).toMatchObject({ 'metalman.dev/upgrade-release': NEW })
      expect(await annotationsOf('cp-1')).not.toHaveProperty(['metalman.dev/upgrade-to'])
      await lab.until('the pool', async () => /v1.34.3 +- +done/.test((await lab.metalman('pool', 'list')).stdout))
      expect(await lab.kubectl('get', 'events')).toMatch(/InPlaceUpgradeDone +node\/w-1/)
    },
    TEST_MS,
  )

  test(
    'an abort stops a command that waits for a budget, and lifts its cordon',
    async () => {
      const overrides = JSON.stringify({ spec: { nodeName: 'w-2' } })
      await lab.kubectl('run', 'held', '--image', lab.registry.shellImage, '--overrides', overrides)
      await lab.kubectl('wait', '--for=condition=Ready', 'pod/held', '--timeout=100s')
      await lab.kubectl('create', 'pdb', 'held', '--selector', 'run=held', '--min-available', '1')
      await using command = lab.start('upgrade', '--to', NEW)
      await command.waitFor(/w-2.*drain.*held/, 300_000)

      expect(await jsonOf(lab, 'upgrade', '--abort')).toMatchObject({ kind: 'upgrade', uncordoned: ['w-2'] })

      expect([(await command.exited).status, command.stderr()]).toEqual([1, expect.stringMatching(/was aborted/)])
      expect(await nodeStates(lab)).toContain(`w-2 Ready ${OLD}`)
      await lab.kubectl('delete', 'pdb,pod', 'held')
    },
    TEST_MS,
  )

  test(
    'a repave brings a worker up at the new version',
    async () => {
      const flags = ['--strategy', 'repave', '--image', lab.dir.join('disk.raw'), '--node', 'w-2', '--yes']
      const command = lab.succeeds(lab.metalman('upgrade', '--to', NEW, ...flags))
      const stageOf = async () => (await jsonOf(lab, 'machine', 'get', 'w-2')).status.install.stage
      await Promise.race([command, lab.until('the drain', async () => (await stageOf()) === 'Netbooting')])

      await Promise.all([command, lab.install('w-2')])

      expect(await nodeStates(lab)).toContain(`w-2 Ready ${NEW}`)
    },
    TEST_MS,
  )

  test(
    'certificates are renewed ahead of their expiry once that is switched on',
    async () => {
      await changeCluster({ certificates: { renewBefore: '400d', lifetime: '3y' } })

      await answer('cp-1', 'refresh-certificates-status', 'done')

      const expiry = await lab.until(
        'the expiry',
        async () => (await annotationsOf('cp-1'))['metalman.dev/certificates-expiry'],
      )
      expect((Date.parse(expiry) - Date.now()) / 86_400_000).toBeCloseTo(1095, 0)
    },
    TEST_MS,
  )
})
