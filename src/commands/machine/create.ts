import { Args } from '@oclif/core'
import type { Machine } from '../../api/machine-schema.ts'
import { InputError } from '../../common/errors.ts'
import { createMachine, type EditOptions } from '../../inventory/edit.ts'
import type { Written } from '../../inventory/put.ts'
import type { MachineSettings } from '../../inventory/settings.ts'
import { openStore } from '../../store/open.ts'
import type { Store } from '../../store/store.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { dryRunFlag, stateDirOf, stateFlags } from '../../ui/flags.ts'
import { formatChosenCards } from '../../ui/hardware.ts'
import { machineFlags, settingsOf } from '../../ui/machine-flags.ts'
import { formatOutcomes } from '../../ui/outcomes.ts'
import { interruptSignal } from '../../ui/signals.ts'

export default class MachineCreate extends BaseCommand {
  static override summary = 'Register a machine'
  static override description =
    'Only --mac is required. Nothing is powered or wiped, and nothing is contacted except by "--mac auto", which ' +
    'reads the network cards from the BMC and gives --ip to the first that has link.'
  static override examples = [
    '<%= config.bin %> machine create n1 --mac 52:54:00:12:34:56 --ip 10.0.0.11/24 --netboot-image dir:./boot',
    '<%= config.bin %> machine create n2 --mac 52:54:00:12:34:57 --site lab --label rack=a',
    '<%= config.bin %> machine create n3 --mac auto --bmc 10.0.1.13 --bmc-username root --bmc-password-stdin <password',
  ]
  static override args = {
    name: Args.string({ description: 'Name of the machine', required: true, ignoreStdin: true }),
  }
  static override flags = { ...machineFlags, ...dryRunFlag, ...stateFlags }

  async run(): Promise<void> {
    const { args, flags } = await this.parse(MachineCreate)
    if (!flags.mac)
      throw new InputError('invalid-machine', '--mac is required', { hint: 'give the card that netboots' })
    const auto = flags.mac.some((mac) => mac.toLowerCase() === 'auto')
    if (auto && flags.mac.length > 1)
      throw new InputError('invalid-machine', '--mac auto takes no other --mac beside it')
    const settings = await settingsOf(flags, (message) => this.warning(message))
    await using store = await openStore({ stateDir: stateDirOf(flags) })
    const options = { baseDir: process.cwd(), dryRun: flags['dry-run'] }
    const written = auto
      ? await this.#createFromBmc(store, args.name, settings, options)
      : await createMachine(store, args.name, settings, options)
    this.result(flags, written.resource, () => formatOutcomes([written], flags))
  }

  async #createFromBmc(
    store: Store,
    name: string,
    settings: MachineSettings,
    options: EditOptions,
  ): Promise<Written<Machine>> {
    const { createMachineFromBmc } = await import('../../inventory/mac-auto.ts')
    const contact = { signal: interruptSignal(), warn: (message: string) => this.warning(message) }
    const { nics, ...written } = await createMachineFromBmc(store, name, settings, { ...options, ...contact })
    if (!nics) return written
    const { spec, status } = written.resource
    this.note(formatChosenCards(nics, spec.host.netboot.dhcpLeases))
    const linked = nics.filter(({ linkUp }) => linkUp).length
    if (settings.ip && nics.length > 1 && linked !== settings.ip.length) {
      this.warning(
        `${linked} of ${nics.length} cards report link, so ${nics[0]?.mac} is a guess; ` +
          `to choose another, run "metalman machine update ${name} --mac MAC --ip CIDR"`,
      )
    }
    const pin = status?.redfish?.certFingerprint
    if (pin) this.note(`${options.dryRun ? 'would pin' : 'pinned'} the BMC's certificate: SHA-256 ${pin}`)
    return written
  }
}
