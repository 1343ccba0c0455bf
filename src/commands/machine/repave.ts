import { Flags } from '@oclif/core'
import { repaveMachines } from '../../operations/repave.ts'
import { assertSucceeded } from '../../operations/wait.ts'
import { confirm, machinesInWords } from '../../ui/confirm.ts'
import { dryRunFlag, stateFlags, yesFlag } from '../../ui/flags/common.ts'
import { leavingFlags, leavingOf } from '../../ui/flags/leaving.ts'
import { settingsOf, systemFlags } from '../../ui/flags/machine.ts'
import { selectorFlag, targetArgs, targetOf } from '../../ui/flags/machine-target.ts'
import { installWaitFlags, InstallCommand } from '../../ui/install-command.ts'
import { openStoreOf } from '../../ui/store.ts'

export default class MachineRepave extends InstallCommand {
  static override summary = "Wipe machines' disks and install their image again"
  static override description =
    'Flags such as --image change the machines first. A running serve-pxe does the work, and drains a node first.'
  static override examples = [
    '<%= config.bin %> machine repave n1 --wait',
    '<%= config.bin %> machine repave -l rack=a --image debian:13 --disk size=480GB --yes --wait',
  ]
  static override args = targetArgs
  static override flags = {
    ...selectorFlag,
    site: Flags.string({ description: 'The site, if the selector matches in several; "" for none', helpValue: 'SITE' }),
    ...systemFlags,
    grace: Flags.string({ description: 'Ask for a shutdown, and force it only after this', helpValue: 'DURATION' }),
    ...leavingFlags,
    ...installWaitFlags,
    ...yesFlag,
    ...dryRunFlag,
    ...stateFlags,
  }

  async run(): Promise<void> {
    const { argv, flags } = await this.parse(MachineRepave)
    const { site, grace, 'dry-run': dryRun, ...changes } = flags
    const settings = await settingsOf(changes, this.warning)
    await using store = await openStoreOf(flags)
    const parameters = grace === undefined ? undefined : { gracePeriod: grace }
    const requested = await repaveMachines(store, { target: targetOf(argv, flags), site, parameters }, settings, {
      baseDir: process.cwd(),
      dryRun,
      leaving: leavingOf(flags),
      onPlan: (machines, images) => {
        const action = `wipe ${machinesInWords(machines)} and install ${images.join(', ')}`
        return dryRun ? this.note(`would ${action}`) : confirm(flags, action)
      },
    })
    const operation = dryRun ? requested : await this.followInstall(store, requested, flags)
    const { metadata, status } = operation
    const outcome = status?.queuedAt ? status.phase.toLowerCase() : 'created'
    this.result(flags, operation, () => `operation/${metadata.name} ${outcome}${dryRun ? ' (dry run)' : ''}`)
    if (flags.wait && !dryRun) assertSucceeded(operation)
  }
}
