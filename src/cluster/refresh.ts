import type { Cluster } from '../api/cluster-schema.ts'
import { withCondition } from '../api/conditions.ts'
import type { Condition } from '../api/operation-schema.ts'
import { describeError, OperatorError } from '../common/errors.ts'
import { modify } from '../store/modify.ts'
import type { Store } from '../store/store.ts'
import { resolveClusterInfo } from './cluster-info.ts'
import type { KnownClusters } from './known-clusters.ts'

type Status = NonNullable<Cluster['status']>

/** Leaves alone a cluster that was made anew, or was reset, since `basis` was read. */
export function noteOnCluster(
  store: Store,
  basis: Cluster,
  condition: Omit<Condition, 'lastTransitionTime'>,
  fields: Status = {},
): Promise<Cluster> {
  return modify(store, { kind: 'Cluster', key: basis.metadata.name, part: 'status' }, (cluster) => {
    const { metadata, status } = cluster
    if (metadata.uid !== basis.metadata.uid || status?.initializedAt !== basis.status?.initializedAt) return
    cluster.status = { ...status, ...fields, conditions: withCondition(status?.conditions, condition) }
  })
}

/** Stores what the cluster says of itself. If that fails, the last good value stays and the reason is stored. */
export async function refreshClusterInfo(store: Store, clusters: KnownClusters, cluster: Cluster): Promise<Cluster> {
  try {
    const info = await resolveClusterInfo(await clusters.connect(cluster.metadata.name), cluster.spec.inCluster)
    return await noteOnCluster(store, cluster, { type: 'InfoCurrent', status: 'True', reason: 'Resolved' }, { info })
  } catch (error) {
    if (!(error instanceof OperatorError)) throw error
    const reason = error.code === 'bad-cluster-info' ? 'BadClusterInfo' : 'Unreachable'
    await noteOnCluster(store, cluster, { type: 'InfoCurrent', status: 'False', reason, message: describeError(error) })
    throw error
  }
}
