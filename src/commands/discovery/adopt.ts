import { Args } from '@oclif/core'
import { adoptMachine } from '../../inventory/adopt.ts'
import { dryRunFlag, stateFlags } from '../../ui/flags/common.ts'
import { machineFlags, settingsOf } from '../../ui/flags/machine.ts'
import { InstallCommand, provisionFlags } from '../../ui/install-command.ts'
import { openStoreOf } from '../../ui/store.ts'

export default class DiscoveryAdopt extends InstallCommand {
  static override summary = 'Register a discovered machine, and install it if asked'
  static override description = 'As "machine create", with the MAC that it booted from, its site and its architecture.'
  static override examples = [
    '<%= config.bin %> discovery adopt 52:54:00:12:34:56 n1 --ip 10.0.0.11/24 --image debian:13 --provision --wait',
  ]
  static override args = {
    id: Args.string({ description: 'One of its MACs, or its serial number', required: true, ignoreStdin: true }),
    name: Args.string({ description: 'The name to give it', required: true, ignoreStdin: true }),
  }
  static override flags = { ...machineFlags, ...provisionFlags, ...dryRunFlag, ...stateFlags }

  async run(): Promise<void> {
    const { args, flags } = await this.parse(DiscoveryAdopt)
    const settings = await settingsOf(flags, (message) => this.warning(message))
    await using store = await openStoreOf(flags)
    await this.checkProvisioning(store, flags)
    const written = await adoptMachine(store, args, settings, { baseDir: process.cwd(), dryRun: flags['dry-run'] })
    await this.finishCreating(store, written, flags)
  }
}
