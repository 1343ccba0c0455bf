import { isCreatedHere } from '../../api/cluster.ts'
import { deleteCluster } from '../../inventory/clusters.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { confirm } from '../../ui/confirm.ts'
import { dryRunFlag, requiredArg, stateFlags, yesFlag } from '../../ui/flags/common.ts'
import { openStoreOf } from '../../ui/store.ts'
import { formatOutcomes } from '../../ui/views/outcomes.ts'

export default class ClusterDelete extends BaseCommand {
  static override summary = 'Forget a cluster, with its CAs or its kubeconfig'
  static override description = 'Its machines must be deleted first. The cluster itself is not contacted.'
  static override examples = ['<%= config.bin %> cluster delete staging --yes']
  static override args = { name: requiredArg('Name of the cluster') }
  static override flags = { ...yesFlag, ...dryRunFlag, ...stateFlags }

  async run(): Promise<void> {
    const { args, flags } = await this.parse(ClusterDelete)
    await using store = await openStoreOf(flags)
    const resource = await deleteCluster(store, args.name, { dryRun: true })
    if (!flags['dry-run']) {
      await confirm(flags, `delete cluster ${args.name} and its ${isCreatedHere(resource) ? 'CAs' : 'kubeconfig'}`)
      await deleteCluster(store, args.name, {})
    }
    this.result(flags, resource, () => formatOutcomes([{ outcome: 'deleted', resource }], flags))
  }
}
