import type * as Api from '@kubernetes/client-node'
import type { Leaving } from '../api/operation-schema.ts'
import { steadyNow } from '../common/clock.ts'
import { errorMessage, hasCode, OperatorError } from '../common/errors.ts'
import { someOf } from '../common/some-of.ts'
import { ifReadable, type Kube } from '../kube/client.ts'
import {
  apiPath,
  isNodeReachable,
  isNodeReady,
  type KubeNode,
  type KubePod,
  nodePath,
  type Wire,
} from '../kube/objects.ts'

/** On a Node that metalman cordoned, so that it lifts no cordon but its own. */
export const CORDON_ANNOTATION = 'metalman.dev/cordoned'
/** On the pod by which metalman reaches a node, which a drain leaves alone. */
export const TASK_POD_LABEL = 'metalman.dev/installer'
const SKIP_EVICTION_ANNOTATIONS = ['metalman.dev/skip-eviction', 'kubermatic.io/skip-eviction']
const [MAX_PODS_NAMED, MAX_LOSSES_NAMED] = [3, 10]
const STOPPING_SLACK_MS = 30_000
/** After this, Kubernetes itself detaches a volume by force. */
const DETACH_LIMIT_MS = 360_000

/** `upgrade` stands for any rollout. */
type CordonReason = 'leaving' | 'upgrade'

export function skipsEviction({ metadata }: KubeNode): boolean {
  return SKIP_EVICTION_ANNOTATIONS.some((key) => metadata?.annotations?.[key] !== undefined)
}

async function cordon(kube: Kube, { metadata, spec }: KubeNode, reason: CordonReason): Promise<void> {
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

function nameOf({ metadata }: KubePod): string {
  return `${metadata?.namespace}/${metadata?.name}`
}

export async function podsToLeave(kube: Kube, node?: string): Promise<KubePod[]> {
  const fieldSelector = node && `spec.nodeName=${node}`
  return (await kube.list<KubePod>(apiPath('v1', 'pods'), { fieldSelector })).filter(mustLeave)
}

/** What kubectl drains only with --force and --delete-emptydir-data. */
function lossesAmong(pods: KubePod[]): string[] {
  const named = (isHit: (pod: KubePod) => unknown): string => someOf(pods.filter(isHit).map(nameOf), MAX_LOSSES_NAMED)
  const unmanaged = named(({ metadata }) => !metadata?.ownerReferences?.some(({ controller }) => controller))
  const scratch = named(({ spec }) => spec?.volumes?.some(({ emptyDir }) => emptyDir))
  return [
    ...(unmanaged ? [`pods that no controller will recreate: ${unmanaged}`] : []),
    ...(scratch ? [`the emptyDir data of ${scratch}`] : []),
  ]
}

function refuseLosses(losses: string[]): void {
  if (losses.length === 0) return
  throw new OperatorError('would-lose-data', `the drain would delete ${losses.join('; and ')}`, {
    hint: 'move or delete those pods, or leave --refuse-data-loss out',
    retry: 'futile',
  })
}

/** For a plan. With `refuses`, it fails with `would-lose-data` in place of a warning. */
export async function drainWarnings(kube: Kube, nodes: string[], refuses = false): Promise<string[]> {
  const pods = nodes.length > 0 ? await podsToLeave(kube, nodes.length === 1 ? nodes[0] : undefined) : []
  const chosen = new Set(nodes)
  const losses = lossesAmong(pods.filter(({ spec }) => chosen.has(spec?.nodeName ?? '')))
  if (refuses) refuseLosses(losses)
  return losses.map((loss) => `the drain deletes ${loss}`)
}

/** Resolves to the reason if the API refused. */
async function evict(kube: Kube, { metadata: { name, namespace, uid } = {} }: KubePod): Promise<string | undefined> {
  const deleteOptions = { preconditions: { uid } }
  const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name, namespace }, deleteOptions }
  try {
    await kube.request('POST', `${apiPath('v1', 'pods', { namespace, name })}/eviction`, { body, isTriedOnce: true })
    return undefined
  } catch (error) {
    if (hasCode(error, 'kube-not-found', 'kube-conflict')) return undefined
    if (hasCode(error, 'kube-unreachable')) throw error
    const details = hasCode(error, 'kube-too-many-requests') ? JSON.stringify(error.cause ?? '') : ''
    const budget = /The disruption budget ([\w.-]+)/.exec(details)?.[1]
    return budget ? `a disruption budget, ${budget}, allows no eviction` : errorMessage(error)
  }
}

async function volumesOf(kube: Kube, pods: KubePod[]): Promise<string[]> {
  const claims = pods.flatMap(({ metadata: { name: pod, namespace } = {}, spec }) =>
    (spec?.volumes ?? []).flatMap(({ name: volume, persistentVolumeClaim, ephemeral }) => {
      const name = ephemeral ? `${pod}-${volume}` : persistentVolumeClaim?.claimName
      return name ? apiPath('v1', 'persistentvolumeclaims', { namespace, name }) : []
    }),
  )
  const found = await Promise.all(claims.map((path) => ifReadable<Wire<Api.V1PersistentVolumeClaim>>(kube, path)))
  return found.flatMap((claim) => claim?.spec?.volumeName ?? [])
}

/** One drain of one node. As with kubectl, it is of the pods that were there when it began. */
export class Drain {
  readonly #refusesLoss: boolean
  #begun: { uids: Set<string | undefined>; volumes: string[] } | undefined
  /** By our own clock: when each pod was first seen to be stopping, and when the last had gone. */
  readonly #stoppingSince = new Map<string | undefined, number>()
  #emptySince: number | undefined

  constructor({ refuseDataLoss = false }: Pick<Leaving, 'refuseDataLoss'> = {}) {
    this.#refusesLoss = refuseDataLoss
  }

  /** Cordons the node, and evicts once. Resolves to what is still in the way, or to undefined once it is empty. */
  async round(kube: Kube, node: KubeNode, reason: CordonReason): Promise<string | undefined> {
    const name = node.metadata?.name ?? ''
    if (!this.#begun && this.#refusesLoss) await drainWarnings(kube, [name], true)
    await cordon(kube, node, reason)
    const present = await podsToLeave(kube, name)
    this.#begun ??= { uids: new Set(present.map((pod) => pod.metadata?.uid)), volumes: await volumesOf(kube, present) }
    const { uids, volumes } = this.#begun
    const states = await Promise.all(
      present
        .filter(({ metadata }) => uids.has(metadata?.uid))
        .map(async (pod) => ({ pod, refusal: pod.metadata?.deletionTimestamp ? undefined : await evict(kube, pod) })),
    )
    const left = states.filter(({ pod, refusal }) => refusal ?? this.#mayYetStop(pod, node))
    if (left.length === 0) return isNodeReachable(node) ? this.#attachedVolumes(kube, name, volumes) : undefined
    const named = left
      .toSorted((a, b) => Number(!a.refusal) - Number(!b.refusal))
      .map(({ pod, refusal = 'stopping' }) => `${nameOf(pod)} (${refusal})`)
    return `waiting for pod ${someOf(named, MAX_PODS_NAMED)}`
  }

  /** Only a kubelet can confirm that a pod has ended. One that is not Ready may never do so, but gets its time. */
  #mayYetStop({ metadata, spec }: KubePod, node: KubeNode): boolean {
    const since = this.#stoppingSince.get(metadata?.uid) ?? steadyNow()
    this.#stoppingSince.set(metadata?.uid, since)
    const graceMs = 1000 * (metadata?.deletionGracePeriodSeconds ?? spec?.terminationGracePeriodSeconds ?? 30)
    return isNodeReady(node) || (isNodeReachable(node) && steadyNow() - since < graceMs + STOPPING_SLACK_MS)
  }

  async #attachedVolumes(kube: Kube, node: string, volumes: string[]): Promise<string | undefined> {
    if (volumes.length === 0 || steadyNow() - (this.#emptySince ??= steadyNow()) > DETACH_LIMIT_MS) return undefined
    const path = apiPath('storage.k8s.io/v1', 'volumeattachments')
    const { items = [] } = (await ifReadable<Wire<Api.V1VolumeAttachmentList>>(kube, path)) ?? {}
    const here = items.filter(({ spec }) => spec.nodeName === node).map(({ spec }) => spec.source.persistentVolumeName)
    const attached = volumes.filter((volume) => here.includes(volume))
    return attached.length > 0 ? `waiting for volume ${someOf(attached, MAX_PODS_NAMED)} to be detached` : undefined
  }
}
