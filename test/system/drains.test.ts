// Drains against a real API server. The tests play the kubelets.
import { Drain, drainWarnings } from '../../src/cluster/drain.ts'
import { connectByKubeconfig } from '../../src/kube/kubeconfig.ts'
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts'

const DEFAULT = '/api/v1/namespaces/default'
const OWNER = [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'r', uid: 'u', controller: true }]

let api: ControlPlane
let kube: any

beforeAll(async () => {
  api = await startControlPlane()
  kube = await connectByKubeconfig(api.kubeconfig)
}, 600_000)

afterAll(() => api?.[Symbol.asyncDispose]())

async function addPod(name: string, nodeName: string, spec = {}, ownerReferences: object[] = OWNER) {
  const containers = [{ name: 'main', image: 'none' }]
  await api.must('POST', `${DEFAULT}/pods`, {
    metadata: { name, ownerReferences },
    spec: { nodeName, containers, terminationGracePeriodSeconds: 0, ...spec },
  })
  await api.must('PATCH', `${DEFAULT}/pods/${name}/status`, { status: { phase: 'Running' } })
}

const roundOf = (drain: Drain, node: string) => async () => drain.round(kube, await api.node(node), 'leaving')

test('a pod that comes back to the cordoned node is not chased', async () => {
  await api.addNode('a', '192.0.2.1')
  await addPod('first', 'a')
  const round = roundOf(new Drain(), 'a')
  expect(await round()).toContain('default/first (stopping)')

  await addPod('replacement', 'a')

  expect(await round()).toBeUndefined()
  expect((await api.must('GET', `${DEFAULT}/pods/replacement`)).metadata.deletionTimestamp).toBeUndefined()
})

test('a pod gets its grace period on a node that is not Ready, but not on one that is silent', async () => {
  await api.addNode('b', '192.0.2.2')
  await api.setReady('b', 'False')
  await addPod('slow', 'b', { terminationGracePeriodSeconds: 300 })
  const round = roundOf(new Drain(), 'b')

  expect([await round(), await round()]).toEqual(Array(2).fill('waiting for pod default/slow (stopping)'))
  await api.setReady('b', 'Unknown')
  expect(await round()).toBeUndefined()
})

test("a drain ends only once its pods' volumes are detached", async () => {
  await api.addNode('c', '192.0.2.3')
  const claim = { volumeName: 'pv-1', accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } }
  await api.must('POST', `${DEFAULT}/persistentvolumeclaims`, { metadata: { name: 'data' }, spec: claim })
  const attachments = '/apis/storage.k8s.io/v1/volumeattachments'
  for (const name of ['pv-1', 'of-a-daemon']) {
    const spec = { attacher: 'csi', nodeName: 'c', source: { persistentVolumeName: name } }
    await api.must('POST', attachments, { metadata: { name }, spec })
  }
  await addPod('db', 'c', { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] })
  const round = roundOf(new Drain(), 'c')
  await round()

  expect(await round()).toBe('waiting for volume pv-1 to be detached')
  await api.must('DELETE', `${attachments}/pv-1`)
  expect(await round()).toBeUndefined()
})

test('unmanaged pods and emptyDir data are named, and a drain that refuses them touches nothing', async () => {
  await api.addNode('d', '192.0.2.4')
  await addPod('bare', 'd', {}, [])
  await addPod('cache', 'd', { volumes: [{ name: 'tmp', emptyDir: {} }] })

  expect(await drainWarnings(kube, ['d'])).toEqual([
    'the drain deletes pods that no controller will recreate: default/bare',
    'the drain deletes the emptyDir data of default/cache',
  ])
  await expect(roundOf(new Drain({ refuseDataLoss: true }), 'd')()).rejects.toMatchObject({ code: 'would-lose-data' })
  expect((await api.node('d')).spec.unschedulable).toBeUndefined()
})
