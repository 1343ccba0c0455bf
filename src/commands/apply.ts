import { Flags } from '@oclif/core'
import { applyManifests } from '../inventory/apply.ts'
import { readManifests } from '../inventory/manifest/read.ts'
import { operationWarnings } from '../inventory/operations/warnings.ts'
import { openStore } from '../store/open.ts'
import { BaseCommand } from '../ui/base-command.ts'
import { dryRunFlag, stateDirOf, stateFlags } from '../ui/flags.ts'
import { formatOutcomes } from '../ui/outcomes.ts'
import { printable } from '../ui/table.ts'

export default class Apply extends BaseCommand {
  static override summary = 'Create or change Machines, MachineOperations, Secrets and ConfigMaps from manifests'
  static override description =
    'Everything is applied, or nothing is. Only a new MachineOperation makes anything happen to a server.'
  static override examples = [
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
    ...dryRunFlag,
    ...stateFlags,
  }

  async run(): Promise<void> {
    const { flags } = await this.parse(Apply)
    const { manifests, warnings } = await readManifests(flags.filename)
    for (const warning of warnings) this.warning(printable(warning))
    await using store = await openStore({ stateDir: stateDirOf(flags) })
    const written = await applyManifests(store, manifests, { dryRun: flags['dry-run'] })
    const resources = written.map(({ resource }) => resource)
    for (const warning of await operationWarnings(store, resources)) this.warning(warning)
    // Names only, so that no Secret's values are printed.
    const summary = written.map(({ outcome, resource: { kind, metadata } }) => {
      return { kind, namespace: metadata.namespace, name: metadata.name, outcome }
    })
    this.result(flags, summary, () => formatOutcomes(written, flags))
  }
}
