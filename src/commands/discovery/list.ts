import { macsOf } from '../../api/machine.ts'
import { siteOf } from '../../api/resource.ts'
import type { Discovery } from '../../api/timeline.ts'
import { formatBytes } from '../../images/wording.ts'
import { cardsOf } from '../../inventory/discoveries.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { stateFlags } from '../../ui/flags/common.ts'
import { openStoreOf } from '../../ui/store.ts'
import { formatTable } from '../../ui/views/table.ts'

const COLUMNS: Record<string, (discovery: Discovery) => string | undefined> = {
  MAC: ({ spec }) => spec.mac,
  SERIAL: ({ spec }) => spec.hardware.serial,
  SITE: siteOf,
  'OTHER-NICS': (one) => cardsOf(one).slice(1).join(','),
  DISKS: ({ spec }) =>
    spec.hardware.disks
      .map(({ name, bytes, serial }) => [name, formatBytes(bytes).replace(' ', ''), serial].filter(Boolean).join(':'))
      .join(','),
  MODEL: ({ spec: { hardware } }) => [hardware.vendor, hardware.model].filter(Boolean).join(' '),
}

export default class DiscoveryList extends BaseCommand {
  static override summary = 'List the unknown machines that have reported their hardware'
  static override examples = ['<%= config.bin %> discovery list', '<%= config.bin %> discovery list --json']
  static override flags = stateFlags

  async run(): Promise<void> {
    const { flags } = await this.parse(DiscoveryList)
    await using store = await openStoreOf(flags)
    const machines = await store.list('Machine')
    const registered = new Set(machines.flatMap(macsOf))
    const found = (await store.list('Discovery')).filter(({ spec }) => !registered.has(spec.mac))
    if (found.length === 0 && !flags.json)
      return this.note('no machine is waiting; "serve-pxe --discover RANGE" finds them')
    const rows = found.map((one) => Object.values(COLUMNS).map((cell) => cell(one)))
    this.result(flags, found, () => formatTable(Object.keys(COLUMNS), rows))
  }
}
