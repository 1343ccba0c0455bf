import { BIN, cleanEnvironment } from '../support/cli.ts'
import { startControlPlane } from '../support/control-plane.ts'
import { tempDir } from '../support/files.ts'
import { start } from '../support/process.ts'
import { until } from '../support/wait.ts'

const PODS = '/api/v1/namespaces/kube-system/pods'

test('a pod whose image cannot be pulled is made anew once its node lists one', async () => {
  await using api = await startControlPlane()
  await using dir = await tempDir()
  await api.addNode('w-1', '10.0.0.12')
  const settings = { metadata: { name: 'kubeadm-config' }, data: { ClusterConfiguration: 'clusterName: test' } }
  await api.must('POST', '/api/v1/namespaces/kube-system/configmaps', settings)
  const pod = async () => (await api.request('GET', PODS)).body.items[0]
  const words = [BIN, 'certs', 'check', '--kubeconfig', api.kubeconfig]
  await using _check = start(process.execPath, words, { env: cleanEnvironment(dir.path) })

  const { metadata, spec } = await until('the pod', pod, 60_000, 250)
  expect(spec.containers[0].image).toMatch(/^registry.k8s.io\/pause/)
  const containerStatuses = [{ name: 'installer', state: { waiting: { reason: 'ImagePullBackOff' } } }]
  await api.must('PATCH', `${PODS}/${metadata.name}/status`, { status: { containerStatuses } })
  await api.must('PATCH', '/api/v1/nodes/w-1/status', { status: { images: [{ names: ['mirror.test/pause:3.10'] }] } })
  await until('its deletion', async () => (await pod()).metadata.deletionTimestamp, 30_000, 250)
  await api.must('DELETE', `${PODS}/${metadata.name}?gracePeriodSeconds=0`)

  expect((await until('the next pod', pod, 30_000, 250)).spec.containers[0].image).toBe('mirror.test/pause:3.10')
}, 600_000)
