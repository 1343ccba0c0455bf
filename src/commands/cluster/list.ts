import { clusterNameOf, endpointOf, hasApi, isCreatedHere, versionFor } from '../../api/cluster.ts'
import type { Cluster } from '../../api/cluster-schema.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { stateFlags } from '../../ui/flags/common.ts'
import { openStoreOf } from '../../ui/store.ts'
import { formatTable } from '../../ui/views/table.ts'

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

export default class ClusterList extends BaseCommand {
  static override summary = 'List clusters, as serve-pxe last saw them'
  static override examples = ['<%= config.bin %> cluster list']
  static override flags = stateFlags

  async run(): Promise<void> {
    const { flags } = await this.parse(ClusterList)
    await using store = await openStoreOf(flags)
    const [clusters, machines] = [await store.list('Cluster'), await store.list('Machine')]
    if (clusters.length === 0 && !flags.json) return this.note(`no clusters found in ${store.location}`)
    const rows = clusters.map((cluster) => rowOf(cluster, machines))
    this.result(flags, clusters, () => formatTable(['NAME', 'ORIGIN', 'STATE', 'VERSION', 'API', 'READY'], rows))
  }
}
