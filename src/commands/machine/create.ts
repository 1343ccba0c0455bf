import { Args } from '@oclif/core'
import { InputError } from '../../common/errors.ts'
import { createMachine } from '../../inventory/edit.ts'
import { openStore } from '../../store/open.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { dryRunFlag, stateDirOf, stateFlags } from '../../ui/flags.ts'
import { machineFlags, settingsOf } from '../../ui/machine-flags.ts'
import { formatOutcomes } from '../../ui/outcomes.ts'

export default class MachineCreate extends BaseCommand {
  static override summary = 'Register a machine'
  static override description = 'Only --mac is required. Nothing is contacted, powered or wiped.'
  static override examples = [
    '<%= config.bin %> machine create n1 --mac 52:54:00:12:34:56 --ip 10.0.0.11/24 --netboot-image dir:./boot',
    '<%= config.bin %> machine create n2 --mac 52:54:00:12:34:57 --site lab --label rack=a',
  ]
  static override args = {
    name: Args.string({ description: 'Name of the machine', required: true, ignoreStdin: true }),
  }
  static override flags = { ...machineFlags, ...dryRunFlag, ...stateFlags }

  async run(): Promise<void> {
    const { args, flags } = await this.parse(MachineCreate)
    if (!flags.mac)
      throw new InputError('invalid-machine', '--mac is required', { hint: 'give the card that netboots' })
    const settings = await settingsOf(flags, (message) => this.warning(message))
    await using store = await openStore({ stateDir: stateDirOf(flags) })
    const written = await createMachine(store, args.name, settings, {
      baseDir: process.cwd(),
      dryRun: flags['dry-run'],
    })
    this.result(flags, written.resource, () => formatOutcomes([written], flags))
  }
}
