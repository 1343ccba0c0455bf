import { Args } from '@oclif/core'
import { macsOf } from '../../api/machine.ts'
import { siteOf } from '../../api/resource.ts'
import { InputError } from '../../common/errors.ts'
import { cardsOf, deleteDiscoveries, requireDiscovery } from '../../inventory/discoveries.ts'
import { createMachine } from '../../inventory/edit.ts'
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
    const found = await requireDiscovery(store, args.id)
    const { mac, architecture, hardware } = found.spec
    const twin = (await store.list('Machine')).find((machine) =>
      macsOf(machine).some((one) => cardsOf(found).includes(one)),
    )
    if (twin && twin.metadata.name !== args.name) {
      throw new InputError('in-use', `one of its cards is registered to machine "${twin.metadata.name}"`, {
        hint: `run "metalman machine update ${twin.metadata.name} --mac ${mac}"`,
      })
    }
    const options = { baseDir: process.cwd(), dryRun: flags['dry-run'], status: { hardware } }
    const written = await createMachine(
      store,
      args.name,
      { mac: [mac], site: siteOf(found), arch: architecture, ...settings },
      options,
    )
    await deleteDiscoveries(store, [found], options)
    await this.finishCreating(store, written, flags)
  }
}
