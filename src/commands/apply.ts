import { Flags } from '@oclif/core'
import { PROVISION_ANNOTATION } from '../api/cluster.ts'
import { readManifests } from '../inventory/manifest/read.ts'
import { applyAndProvision } from '../operations/apply.ts'
import { dryRunFlag, stateFlags, yesFlag } from '../ui/flags/common.ts'
import { paceOf } from '../ui/flags/pace.ts'
import { InstallCommand, runFlags } from '../ui/install-command.ts'
import { openStoreOf } from '../ui/store.ts'

export default class Apply extends InstallCommand {
  static override summary = 'Create or change Clusters, Machines, operations, Secrets and ConfigMaps from manifests'
  static override description =
    'Everything is applied, or nothing is. Only a new MachineOperation, --provision, or the annotation ' +
    `${PROVISION_ANNOTATION}: "true" on a Machine makes anything happen to a server.`
  static override examples = [
    '<%= config.bin %> apply -f cluster.yaml --wait',
    '<%= config.bin %> apply -f rack.yaml -f secrets/ --dry-run',
    'kubectl get machines.unbounded-cloud.io -o yaml | <%= config.bin %> apply -f -',
  ]
  static override flags = {
    filename: Flags.string({
      char: 'f',
      description: 'YAML or JSON file, a folder of them, or - for standard input',
      helpValue: 'FILE',
      multiple: true,
      required: true,
    }),
    provision: Flags.boolean({ description: 'Wipe and install each machine with an image, unless that has been done' }),
    ...runFlags,
    ...yesFlag,
    ...dryRunFlag,
    ...stateFlags,
  }

  async run(): Promise<void> {
    const { flags } = await this.parse(Apply)
    const { manifests, warnings } = await readManifests(flags.filename)
    for (const warning of warnings) this.warning(warning)
    await using store = await openStoreOf(flags)
    const dryRun = flags['dry-run']
    const waits = flags.wait && !dryRun
    const { provision } = flags
    const applied = await applyAndProvision(store, manifests, { provision, dryRun, waits, pace: paceOf(flags) })
    if (waits && applied.asked.length + applied.operations.length === 0) {
      this.warning(`there is nothing to wait for; only --provision or the annotation ${PROVISION_ANNOTATION} installs`)
    }
    await this.finishRun(store, flags, applied)
  }
}
