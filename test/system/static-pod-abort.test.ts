import { connectByKubeconfig } from '../../src/kube/kubeconfig.ts'
import { abortRollout } from '../../src/rollouts/session.ts'
import { reconcileStaticPod } from '../../src/rollouts/static-pods/reconcile.ts'
import { readState } from '../../src/rollouts/static-pods/revisions.ts'
import { applyStaticPod } from '../../src/rollouts/static-pods/rollout.ts'
import { staticPodStatus } from '../../src/rollouts/static-pods/status.ts'
import { startControlPlane } from '../support/control-plane.ts'

test("serve-pxe goes on with a static pod's interrupted rollout, but not with an aborted one", async () => {
  await using api = await startControlPlane()
  const kube = await connectByKubeconfig(api.kubeconfig)
  await api.addNode('a', '192.0.2.1')
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'edge' },
    spec: { containers: [{ name: 'a', image: 'a' }] },
  }
  /** No kubelet runs here, so a rollout that begins is stopped at its first node. */
  function untilBegun() {
    const stop = new AbortController()
    const onProgress = (nodes) => nodes.some(({ state }) => state === 'active') && stop.abort(new Error('begun'))
    return { signal: stop.signal, onProgress }
  }
  const reconcile = async () => reconcileStaticPod(kube, await readState(kube, 'edge'), untilBegun())
  await expect(applyStaticPod(kube, [pod], { nodes: ['a'] }, untilBegun())).rejects.toThrow('begun')
  await expect(reconcile()).rejects.toThrow('begun')

  await abortRollout(kube)

  expect(await reconcile()).toBeUndefined()
  expect(await staticPodStatus(kube)).toMatchObject([{ isPaused: true, nodes: [{ node: 'a', current: undefined }] }])
}, 600_000)
