import type { Cluster, ClusterInfo } from '../api/cluster-schema.ts'
import { resolveClusterInfo } from '../cluster/cluster-info.ts'
import type { Kube } from '../kube/client.ts'
import { flattenedKubeconfig } from '../kube/flatten.ts'
import { modify } from '../store/modify.ts'
import type { Store } from '../store/store.ts'
import { clusterSecret, createCluster, newCluster } from './clusters.ts'
import type { Written } from './put.ts'

/** Stores an existing cluster and its kubeconfig, once that has proved able to list Nodes. */
export async function addCluster(
  store: Store,
  kube: Kube,
  { name, spec, flagOf }: { name: string; spec: object; flagOf: Record<string, string> },
  options: { dryRun?: boolean },
): Promise<Written<Cluster> & { info: ClusterInfo }> {
  const secret = clusterSecret(name, 'kubeconfig', { kubeconfig: await flattenedKubeconfig(kube) })
  const cluster = newCluster(
    name,
    { ...spec, kubeconfigRef: { name: secret.metadata.name, key: 'kubeconfig' } },
    flagOf,
  )
  await kube.request('GET', '/api/v1/nodes', { query: { limit: '1' } })
  const info = await resolveClusterInfo(kube)
  const written = await createCluster(store, cluster, [secret], options)
  if (options.dryRun) return { ...written, info }
  const stored = await modify(store, { kind: 'Cluster', key: name, part: 'status' }, (current) => {
    current.status = { ...current.status, info }
  })
  return { ...written, resource: stored ?? written.resource, info }
}
