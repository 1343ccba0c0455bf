import { clusterNameOf, endpointOf, hasApi, isCreatedHere, versionFor } from '../../api/cluster.ts'
import type { Cluster } from '../../api/cluster-schema.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { METADATA_COLUMNS } from './metadata.ts'
import { type Columns, formatTable, widened } from './table.ts'

const WIDE_COLUMNS: Columns<Cluster> = { VIP: ({ spec }) => spec.controlPlane?.vip, ...METADATA_COLUMNS }

function stateOf(cluster: Cluster): string {
  if (cluster.status?.restore) return 'Restoring'
  if (!hasApi(cluster)) return 'NotInitialized'
  const conditions = cluster.status?.conditions ?? []
  return conditions.find(({ status }) => status !== 'True')?.reason ?? (conditions.length > 0 ? 'Ready' : 'Unwatched')
}

function rowOf(cluster: Cluster, machines: Machine[]): (string | undefined)[] {
  const { metadata, status } = cluster
  const members = machines.filter((machine) => clusterNameOf(machine) === metadata.name)
  const ready = members.filter((machine) => machine.status?.phase === 'Ready')
  const endpoint = isCreatedHere(cluster) ? endpointOf(cluster, machines) : undefined
  return [
    metadata.name,
    isCreatedHere(cluster) ? 'created' : 'added',
    stateOf(cluster),
    status?.info?.version ?? versionFor({ spec: {} }, cluster),
    status?.info?.server ?? (endpoint && `https://${endpoint}`),
    `${ready.length}/${members.length}`,
  ]
}

export function formatClusters(clusters: Cluster[], machines: Machine[], output: { wide: boolean }): string {
  const rows = clusters.map((cluster) => rowOf(cluster, machines))
  const table = formatTable(['NAME', 'ORIGIN', 'STATE', 'VERSION', 'API', 'READY'], rows)
  return widened(output, table, WIDE_COLUMNS, clusters)
}
