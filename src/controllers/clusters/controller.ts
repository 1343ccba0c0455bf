import { hasApi, isCreatedHere } from '../../api/cluster.ts'
import type { Cluster } from '../../api/cluster-schema.ts'
import { cniChoiceOf, readCni } from '../../cluster/cni.ts'
import type { KnownClusters } from '../../cluster/known-clusters.ts'
import { noteOnCluster, refreshClusterInfo } from '../../cluster/refresh.ts'
import { describeError, OperatorError } from '../../common/errors.ts'
import { ensurePki } from '../../inventory/clusters.ts'
import { applyObjects } from '../../kube/apply.ts'
import type { ControllerContext } from '../context.ts'
import type { Reconcile } from '../loop.ts'

async function installNetwork(context: ControllerContext, cluster: Cluster, signal: AbortSignal): Promise<void> {
  const { store, clusters, report } = context
  const { name } = cluster.metadata
  const type = 'NetworkApplied'
  try {
    const cni = await cniChoiceOf(store, cluster)
    if (cni !== cluster.status?.cni) {
      const objects = await readCni(store, cluster, signal)
      await applyObjects(await clusters.connect(name), objects)
      const message = `applied ${objects.length} objects of the pod network to cluster "${name}"`
      if (objects.length > 0) report({ service: 'clusters', type: 'cni-applied', level: 'info', message })
    }
    await noteOnCluster(store, cluster, { type, status: 'True', reason: 'Applied' }, { cni })
  } catch (error) {
    signal.throwIfAborted()
    const message = `the pod network could not be applied: ${describeError(error)}`
    await noteOnCluster(store, cluster, { type, status: 'False', reason: 'NetworkFailed', message })
    throw error
  }
}

/**
 * Keeps a cluster's info current, and gives one that metalman created its pod network.
 * `refreshMs` is for what no watch shows, such as a new version or DNS address.
 */
export function clusterReconciler(context: ControllerContext, refreshMs: number): Reconcile {
  const { store, clusters, report } = context
  return async (name, signal) => {
    const before = await store.get('Cluster', name)
    if (before?.metadata.invalid) {
      throw new OperatorError('invalid-cluster', `its spec is invalid: ${before.metadata.invalid}`, { retry: 'futile' })
    }
    if (before && !before.status) await ensurePki(store, before)
    if (!before || !hasApi(before)) return
    const cluster = await refreshClusterInfo(store, clusters, before)
    const [old, info] = [before.status?.info, cluster.status?.info]
    if (old?.server !== info?.server || old?.ca !== info?.ca) {
      const message = `cluster "${name}" is at ${info?.server}${old && old.ca !== info?.ca ? ', with a new CA' : ''}`
      report({ service: 'clusters', type: 'info-changed', level: 'info', message })
    }
    if (isCreatedHere(cluster) && hasApi(cluster)) await installNetwork(context, cluster, signal)
    return { requeueAfterMs: refreshMs }
  }
}

/** For /readyz. An API that is merely away is no problem, since the last good value is kept. */
export function clusterInfoProblem(clusters: KnownClusters): string | undefined {
  const lacking = clusters.all().filter((cluster) => !isCreatedHere(cluster) && !cluster.status?.info)
  const lines = lacking.map(({ metadata, status }) => {
    const cause = status?.conditions?.find(({ type }) => type === 'InfoCurrent')?.message ?? 'not asked yet'
    return `valid-info-kubeconfig: the URL and CA of cluster "${metadata.name}" are unknown: ${cause}`
  })
  return lines.join('\n') || undefined
}
