import { Flags } from '@oclif/core'
import { PROVISION_ANNOTATION } from '../api/cluster.ts'
import { OperatorError } from '../common/errors.ts'
import { readManifests } from '../inventory/manifest/read.ts'
import { applyAndProvision } from '../operations/apply.ts'
import { BaseCommand } from '../ui/base-command.ts'
import { machinesInWords } from '../ui/confirm.ts'
import { dryRunFlag, stateFlags } from '../ui/flags/common.ts'
import { installWaitFlags } from '../ui/install-command.ts'
import { openStoreOf } from '../ui/store.ts'
import { formatOutcomes } from '../ui/views/outcomes.ts'
import { followOperations } from '../ui/waiting.ts'

export default class Apply extends BaseCommand {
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
    ...installWaitFlags,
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
    const applied = await applyAndProvision(store, manifests, { provision: flags.provision, dryRun, waits })
    const { written, machines, installs, operations, refusals } = applied
    for (const warning of applied.warnings) this.warning(warning)
    // Names only, so that no Secret's values are printed.
    const summary = written.map(({ outcome, resource: { kind, metadata } }) => {
      return { kind, namespace: metadata.namespace, name: metadata.name, outcome }
    })
    this.result(flags, summary, () => formatOutcomes(written, flags))

    if (dryRun && machines.length > 0)
      this.note(`would install ${machinesInWords(machines)}, unless that has been done`)
    if (waits && machines.length + operations.length === 0) {
      this.warning(`there is nothing to wait for; only --provision or the annotation ${PROVISION_ANNOTATION} installs`)
    }
    if (waits) await followOperations(store, operations, flags.timeout)
    else if (installs.length > 0) this.note('installing; run this again with --wait to follow it')
    if (refusals.length > 0) throw new OperatorError('install-failed', refusals.join('\n  '))
  }
}
