import { membersOf } from '../../inventory/profiles.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { stateFlags } from '../../ui/flags/common.ts'
import { outputFlag, outputOf } from '../../ui/flags/output.ts'
import { openStoreOf } from '../../ui/store.ts'
import { METADATA_COLUMNS } from '../../ui/views/metadata.ts'
import { formatTable, widened } from '../../ui/views/table.ts'

export default class ProfileList extends BaseCommand {
  static override summary = 'List profiles, and how many machines each has'
  static override description = 'Profiles are made with "metalman apply".'
  static override examples = ['<%= config.bin %> profile list']
  static override flags = { ...outputFlag, ...stateFlags }

  async run(): Promise<void> {
    const { flags } = await this.parse(ProfileList)
    const output = outputOf(flags)
    await using store = await openStoreOf(flags)
    const [profiles, machines] = [await store.list('MachineProfile'), await store.list('Machine')]
    if (profiles.length === 0 && !output.json) return this.note(`no profiles found in ${store.location}`)
    const rows = profiles.map((profile) => {
      const { host, kubernetes } = profile.spec
      return [
        profile.metadata.name,
        String(membersOf(profile, machines).length),
        host?.netboot.image,
        kubernetes?.clusterRef?.name,
      ]
    })
    const table = formatTable(['NAME', 'MACHINES', 'IMAGE', 'CLUSTER'], rows)
    this.result(output, profiles, () => widened(output, table, METADATA_COLUMNS, profiles))
  }
}
