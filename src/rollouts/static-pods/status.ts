import type { Kube } from '../../kube/client.ts'
import { apiPath, isPodReady, type KubePod } from '../../kube/objects.ts'
import { listMembers } from '../facts.ts'
import { NAME_LABEL, REVISION_LABEL } from './manifest.ts'
import { entryOf, placedOn } from './placement.ts'
import { listStates, type NodeRevisions, requireState, storedRevisions } from './revisions.ts'

export interface StaticPodStatus {
  name: string
  latest: number
  /** Those that can be rolled back to. */
  revisions: number[]
  /** Its rollout was aborted. */
  isPaused?: boolean
  /** `running` and `isReady` are what the kubelet reports now. */
  nodes: ({ node: string; running?: number; isReady: boolean } & Pick<
    NodeRevisions,
    'current' | 'target' | 'lastFailed'
  >)[]
}

/** By node. */
export async function listMirrors(kube: Kube, name: string): Promise<Map<string, KubePod>> {
  const pods = await kube.list<KubePod>(apiPath('v1', 'pods'), { labelSelector: `${NAME_LABEL}=${name}` })
  const mirrors = pods.filter(
    ({ metadata }) => metadata?.annotations?.['kubernetes.io/config.mirror'] && !metadata.deletionTimestamp,
  )
  return new Map(mirrors.map((pod) => [pod.spec?.nodeName ?? '', pod]))
}

export function revisionOf(mirror: KubePod | undefined): number | undefined {
  return Number(mirror?.metadata?.labels?.[REVISION_LABEL]) || undefined
}

/** Of one static pod, or of all. */
export async function staticPodStatus(kube: Kube, only?: string): Promise<StaticPodStatus[]> {
  const states = only === undefined ? await listStates(kube) : [await requireState(kube, only)]
  const members = states.length > 0 ? await listMembers(kube) : []
  return Promise.all(
    states.map(async (state) => {
      const { name, latest, isPaused } = state
      const [mirrors, revisions] = await Promise.all([listMirrors(kube, name), storedRevisions(kube, name)])
      const placed = new Set(placedOn(members, state.placement))
      const shown = members.filter((member) => placed.has(member) || entryOf(state, member).current !== undefined)
      const rows = shown.map((member) => {
        const [node, { current, target, lastFailed }] = [member.name, entryOf(state, member)]
        const mirror = mirrors.get(node)
        return {
          node,
          current,
          target,
          lastFailed,
          running: revisionOf(mirror),
          isReady: !!mirror && isPodReady(mirror),
        }
      })
      return { name, latest, revisions, isPaused, nodes: rows }
    }),
  )
}
