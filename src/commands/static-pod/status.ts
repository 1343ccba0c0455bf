import { Args } from '@oclif/core'
import { staticPodStatus } from '../../rollouts/static-pods/status.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { clusterFlags, openCluster } from '../../ui/flags/cluster.ts'
import { formatTable } from '../../ui/views/table.ts'

export default class StaticPodStatus extends BaseCommand {
  static override summary = 'Show the revision of static pods on each node'
  static override examples = [
    '<%= config.bin %> static-pod status',
    '<%= config.bin %> static-pod status kube-vip --json',
  ]
  static override args = { name: Args.string({ description: 'Name of a pod (default: all)', ignoreStdin: true }) }
  static override flags = clusterFlags

  async run(): Promise<void> {
    const { args, flags } = await this.parse(StaticPodStatus)
    await using opened = await openCluster(flags)
    const pods = await staticPodStatus(opened.kube, args.name)
    if (pods.length === 0 && !flags.json) return this.note('this cluster has no static pods of metalman')
    const rows = pods.flatMap(({ name, latest, nodes }) =>
      nodes.map(({ node, current, target, isReady, lastFailed }) => {
        const failure = lastFailed && `${lastFailed.revision}: ${lastFailed.reason}`
        return [name, node, ...[latest, current, target].map((one) => one?.toString()), isReady ? 'yes' : 'no', failure]
      }),
    )
    const headings = ['NAME', 'NODE', 'LATEST', 'CURRENT', 'TARGET', 'READY', 'LAST-FAILED']
    this.result(flags, args.name === undefined ? pods : pods[0], () => formatTable(headings, rows))
  }
}
