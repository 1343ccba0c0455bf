import { isInPool } from '../../api/pool.ts'
import { UPGRADE } from '../../api/requests.ts'
import { formatLabelSelector } from '../../api/selector.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { stateFlags } from '../../ui/flags/common.ts'
import { openStoreOf } from '../../ui/store.ts'
import { formatTable } from '../../ui/views/table.ts'

export default class PoolList extends BaseCommand {
  static override summary = 'List pools, and how their upgrades stand'
  static override description = 'Pools are made with "metalman apply".'
  static override examples = ['<%= config.bin %> pool list']
  static override flags = stateFlags

  async run(): Promise<void> {
    const { flags } = await this.parse(PoolList)
    await using store = await openStoreOf(flags)
    const [pools, machines] = [await store.list('MachinePool'), await store.list('Machine')]
    if (pools.length === 0 && !flags.json) return this.note(`no pools found in ${store.location}`)
    const rows = pools.map((pool) => {
      const { metadata, spec } = pool
      const size = String(machines.filter((machine) => isInPool(pool, machine)).length)
      const answers = [UPGRADE.release, UPGRADE.to, UPGRADE.status, UPGRADE.message].map(
        (key) => metadata.annotations?.[key],
      )
      return [metadata.name, spec.clusterRef.name, formatLabelSelector(spec.selector), size, ...answers]
    })
    const headings = ['NAME', 'CLUSTER', 'SELECTOR', 'MACHINES', 'RELEASE', 'TO', 'STATUS', 'MESSAGE']
    this.result(flags, pools, () => formatTable(headings, rows))
  }
}
