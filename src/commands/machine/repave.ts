import { Flags } from '@oclif/core'
import type { MachineOperation } from '../../api/operation-schema.ts'
import { updateMachines } from '../../inventory/edit.ts'
import { createOperation, planOperation } from '../../operations/create.ts'
import { refuseSecondInstall, requireImage } from '../../operations/install.ts'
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
    const settings = await settingsOf(changes, (message) => this.warning(message))
    await using store = await openStoreOf(flags)
    const parameters = grace === undefined ? undefined : { gracePeriod: grace }
    const plan = await planOperation(store, { kind: 'HostReplace', target: targetOf(argv, flags), site, parameters })
    const chosen = { names: plan.machines.map(({ metadata }) => metadata.name) }
    const edit = (options: { dryRun: boolean }): ReturnType<typeof updateMachines> =>
      updateMachines(store, chosen, settings, { baseDir: process.cwd(), ...options })
    const edited = (await edit({ dryRun: true })).map(({ resource }) => resource)
    edited.forEach(requireImage)
    await refuseSecondInstall(store, plan.machines)
    const leaving = await leavingOf(store, plan.machines, 'in turn', flags)
    if (Object.keys(leaving).length > 0) plan.operation.spec.parameters = { ...parameters, ...leaving }

    const images = [...new Set(edited.map(({ spec }) => spec.host.netboot.image))].join(', ')
    const action = `wipe ${machinesInWords(plan.machines)} and install ${images}`
    const mark = dryRun ? ' (dry run)' : ''
    const describe = ({ metadata, status }: MachineOperation): string =>
      `operation/${metadata.name} ${status?.queuedAt ? status.phase.toLowerCase() : 'created'}${mark}`
    if (dryRun) {
      this.note(`would ${action}`)
      return this.result(flags, plan.operation, () => describe(plan.operation))
    }
    await confirm(flags, action)
    // The question may have stood for a long time.
    await refuseSecondInstall(store, plan.machines)
    await edit({ dryRun: false })
    const operation = await this.followInstall(store, await createOperation(store, plan.operation), flags)
    this.result(flags, operation, () => describe(operation))
    if (flags.wait) assertSucceeded(operation)
  }
}
