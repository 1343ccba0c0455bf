import type { Kube } from '../../kube/client.ts'
import { apiPath, isPodReady, type KubePod } from '../../kube/objects.ts'
import { NAME_LABEL, REVISION_LABEL } from './manifest.ts'
import { listStates, type NodeRevisions, requireState, storedRevisions } from './revisions.ts'

export interface StaticPodStatus {
  name: string
  latest: number
  /** Those that can be rolled back to. */
  revisions: number[]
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
  return Promise.all(
    states.map(async ({ name, latest, nodes }) => {
      const [mirrors, revisions] = await Promise.all([listMirrors(kube, name), storedRevisions(kube, name)])
      const rows = Object.entries(nodes).map(([node, { current, target, lastFailed }]) => {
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
      return { name, latest, revisions, nodes: rows }
    }),
  )
}
