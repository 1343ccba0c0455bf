import { deleteMachines } from '../../inventory/delete.ts'
import { selectMachines } from '../../inventory/select.ts'
import { openStore } from '../../store/open.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { confirm, machinesInWords } from '../../ui/confirm.ts'
import { dryRunFlag, stateDirOf, stateFlags, yesFlag } from '../../ui/flags.ts'
import { oneOrMany, selectorFlag, targetArgs, targetOf } from '../../ui/machine-target.ts'
import { formatOutcomes } from '../../ui/outcomes.ts'

export default class MachineDelete extends BaseCommand {
  static override summary = 'Forget machines and their BMC passwords'
  static override description = 'The servers themselves are not touched.'
  static override examples = ['<%= config.bin %> machine delete n1', '<%= config.bin %> machine delete -l rack=a --yes']
  static override strict = false
  static override args = targetArgs
  static override flags = { ...selectorFlag, ...yesFlag, ...dryRunFlag, ...stateFlags }

  async run(): Promise<void> {
    const { argv, flags } = await this.parse(MachineDelete)
    const target = targetOf(argv, flags)
    await using store = await openStore({ stateDir: stateDirOf(flags) })
    const machines = await selectMachines(store, target)
    if (!flags['dry-run']) await confirm(flags, `delete ${machinesInWords(machines)}`)
    await deleteMachines(store, machines, { dryRun: flags['dry-run'] })
    const results = machines.map((resource) => ({ outcome: 'deleted', resource }))
    this.result(flags, oneOrMany(target, machines), () => formatOutcomes(results, flags))
  }
}
