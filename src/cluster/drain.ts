import { errorMessage, hasCode } from '../common/errors.ts'
import { someOf } from '../common/some-of.ts'
import type { Kube } from '../kube/client.ts'
import { apiPath, isNodeReady, type KubeNode, type KubePod, nodePath } from '../kube/objects.ts'

/** On a Node that metalman cordoned, so that it lifts no cordon but its own. */
export const CORDON_ANNOTATION = 'metalman.dev/cordoned'
/** On the pod by which metalman reaches a node, which a drain leaves alone. */
export const TASK_POD_LABEL = 'metalman.dev/installer'
const MAX_PODS_NAMED = 3

export async function cordon(kube: Kube, { metadata, spec }: KubeNode, reason: 'leaving' | 'upgrade'): Promise<void> {
  if (spec?.unschedulable) return
  const patch = { metadata: { annotations: { [CORDON_ANNOTATION]: reason } }, spec: { unschedulable: true } }
  await kube.patch(nodePath(metadata?.name ?? ''), patch)
}

/** Lifts an upgrade's cordon, and tells whether there was one. */
export async function uncordon(kube: Kube, { metadata }: KubeNode): Promise<boolean> {
  if (metadata?.annotations?.[CORDON_ANNOTATION] !== 'upgrade') return false
  const patch = { metadata: { annotations: { [CORDON_ANNOTATION]: null } }, spec: { unschedulable: null } }
  await kube.patch(nodePath(metadata.name ?? ''), patch)
  return true
}

function mustLeave({ metadata, status }: KubePod): boolean {
  const isDaemon = metadata?.ownerReferences?.some(({ kind, controller }) => controller && kind === 'DaemonSet')
  const isMirror = metadata?.annotations?.['kubernetes.io/config.mirror'] !== undefined
  const isOurs = metadata?.labels?.[TASK_POD_LABEL] !== undefined
  return !isDaemon && !isMirror && !isOurs && status?.phase !== 'Succeeded' && status?.phase !== 'Failed'
}

/** Resolves to the reason if the API refused. */
async function evict(kube: Kube, { metadata: { name, namespace, uid } = {} }: KubePod): Promise<string | undefined> {
  const deleteOptions = { preconditions: { uid } }
  const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name, namespace }, deleteOptions }
  try {
    await kube.create(`${apiPath('v1', 'pods', { namespace, name })}/eviction`, body)
    return undefined
  } catch (error) {
    if (hasCode(error, 'kube-not-found', 'kube-conflict')) return undefined
    if (hasCode(error, 'kube-unreachable')) throw error
    return hasCode(error, 'kube-too-many-requests') ? 'a disruption budget allows no eviction' : errorMessage(error)
  }
}

/** One round of evictions. Resolves to what is still in the way, or to undefined once the node is empty. */
export async function evictPods(kube: Kube, node: KubeNode): Promise<string | undefined> {
  const fieldSelector = `spec.nodeName=${node.metadata?.name}`
  const pods = (await kube.list<KubePod>(apiPath('v1', 'pods'), { fieldSelector })).filter(mustLeave)
  const states = await Promise.all(
    pods.map(async (pod) => {
      const refusal = pod.metadata?.deletionTimestamp ? undefined : await evict(kube, pod)
      return { pod: `${pod.metadata?.namespace}/${pod.metadata?.name}`, refusal }
    }),
  )
  // Only a kubelet can confirm that a pod has ended, so on a dead node an eviction is all there is to wait for.
  const left = states.filter(({ refusal }) => refusal ?? isNodeReady(node))
  if (left.length === 0) return undefined
  const named = left
    .toSorted((a, b) => Number(!a.refusal) - Number(!b.refusal))
    .map(({ pod, refusal = 'stopping' }) => `${pod} (${refusal})`)
  return `waiting for pod ${someOf(named, MAX_PODS_NAMED)}`
}
