import { BaseCommand } from '../../ui/base-command.ts'
import { stateFlags } from '../../ui/flags/common.ts'
import { outputFlag, outputOf } from '../../ui/flags/output.ts'
import { openStoreOf } from '../../ui/store.ts'
import { formatClusters } from '../../ui/views/clusters.ts'

export default class ClusterList extends BaseCommand {
  static override summary = 'List clusters, as serve-pxe last saw them'
  static override examples = ['<%= config.bin %> cluster list']
  static override flags = { ...outputFlag, ...stateFlags }

  async run(): Promise<void> {
    const { flags } = await this.parse(ClusterList)
    const output = outputOf(flags)
    await using store = await openStoreOf(flags)
    const [clusters, machines] = [await store.list('Cluster'), await store.list('Machine')]
    if (clusters.length === 0 && !output.json) return this.note(`no clusters found in ${store.location}`)
    this.result(output, clusters, () => formatClusters(clusters, machines, output))
  }
}
