// Dead nodes, against a real API server and emulated BMCs. The tests play the kubelets.
import { modify } from '../../src/store/modify.ts'
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts'
import { type JoinRack, startJoinRack } from '../support/join-rack.ts'

const PODS = '/api/v1/namespaces/default/pods'
const TEST_MS = 180_000

let api: ControlPlane
let rack: JoinRack
const bmcs: Record<string, any> = {}

const isOut = async (name: string) =>
  ((await api.node(name)).spec.taints ?? []).some(({ key }) => key === 'node.kubernetes.io/out-of-service')
const said = (name: string, words: string) =>
  rack.until(words, async () => (await rack.status(name)).node.remediation?.message.includes(words), 90_000)
const editCluster = (part: 'spec' | 'status', fields: object) =>
  modify(rack.store, { kind: 'Cluster', key: 'c', part }, (cluster) => void Object.assign(cluster[part]!, fields))

beforeAll(async () => {
  api = await startControlPlane()
  rack = await startJoinRack({ args: ['--operation-poll-interval', '100ms'] })
  await rack.metalman('cluster', 'add', 'c', '--kubeconfig', api.kubeconfig, '--binaries', 'bin')
  for (const name of ['a', 'b', 'c']) {
    const { bmc, netboot } = await rack.addBmc()
    await rack.apply([rack.member(name, {}, netboot)], '--provision')
    const node = await rack.boot(name)
    await node.turn()
    const labels = { 'metalman.dev/install': (await rack.status(name)).install.operationUid }
    await api.addNode(name, rack.addresses.get(name)!, labels)
    for (const stage of ['joined', 'finished']) await node.report(stage)
    await rack.phase(name, 'Ready')
    bmc.state.powerLog.length = 0
    bmcs[name] = bmc
  }
}, 600_000)

afterAll(() => Promise.all([rack, api].map((each) => each?.[Symbol.asyncDispose]())))

test(
  'with too many Nodes down nothing is done; then one is fenced, freed of its pods and started, across a restart',
  async () => {
    const spec = { nodeName: 'a', terminationGracePeriodSeconds: 0, containers: [{ name: 'main', image: 'none' }] }
    await api.must('POST', PODS, { metadata: { name: 'db' }, spec })
    for (const name of ['a', 'b']) await api.setReady(name, 'Unknown')
    await editCluster('spec', { remediation: { after: '1s', maxUnhealthy: '1' } })
    await rack.until('the refusal', async () => rack.server().log().includes('2 of 3 Nodes'))
    expect(bmcs.a.state.powerLog).toEqual([])

    await api.setReady('b', 'True')
    await said('a', 'out of service')
    expect([bmcs.a.state.powerLog, await isOut('a')]).toEqual([['ForceOff'], true])
    await rack.restart()
    await api.must('DELETE', `${PODS}/db`)
    await said('a', 'power-cycled')

    expect([bmcs.a.state.powerLog, await isOut('a')]).toEqual([['ForceOff', expect.stringMatching(/^On/)], false])
    await api.setReady('a', 'True')
  },
  TEST_MS,
)

test(
  'a locked machine is spared, and one whose BMC does not answer is not marked as out of service',
  async () => {
    await rack.metalman('machine', 'lock', 'b')
    await bmcs.c[Symbol.asyncDispose]()
    for (const name of ['b', 'c']) await api.setReady(name, 'Unknown')
    await editCluster('spec', { remediation: { after: '1s', maxUnhealthy: '100%', maxAttempts: 0 } })

    await said('c', 'remediation failed')

    expect([bmcs.b.state.powerLog, await isOut('b'), await isOut('c')]).toEqual([[], false, false])
  },
  TEST_MS,
)

test(
  'past its attempts a machine is left off, until someone starts it',
  async () => {
    await rack.metalman('machine', 'unlock', 'b')
    await said('b', 'left off')
    expect([bmcs.b.state.powerLog, await isOut('b')]).toEqual([['ForceOff'], true])

    await api.setReady('b', 'True')

    await said('b', 'Ready again')
    expect(await isOut('b')).toBe(false)
  },
  TEST_MS,
)

test('what a forced removal left behind goes once the cluster answers', async () => {
  const { metadata } = await api.addNode('lost', '192.0.2.9')

  await editCluster('status', { leftBehind: [{ name: 'lost', addresses: ['192.0.2.9'], nodeUid: metadata.uid }] })

  await rack.until('the record to go', async () => !(await rack.store.get('Cluster', 'c'))?.status?.leftBehind)
  expect((await api.node('lost')).reason).toBe('NotFound')
})
