import { Flags } from '@oclif/core'
import { clusterNameOf, roleOf } from '../../api/cluster.ts'
import { bmcOf, bootAddressesOf, diskImageOf, macsOf, netbootOf } from '../../api/machine.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { SITE_LABEL, siteOf } from '../../api/resource.ts'
import { listMachines } from '../../inventory/select.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { stateFlags } from '../../ui/flags/common.ts'
import { selectorFlag } from '../../ui/flags/machine-target.ts'
import { openStoreOf } from '../../ui/store.ts'
import { formatTable } from '../../ui/views/table.ts'

type Columns = Record<string, (machine: Machine) => string | undefined>

const COLUMNS: Columns = {
  NAME: ({ metadata }) => metadata.name,
  MAC: (machine) => macsOf(machine).join(','),
  ADDRESS: (machine) => bootAddressesOf(machine).join(','),
  SITE: siteOf,
  'NETBOOT-IMAGE': (machine) => netbootOf(machine).netbootImage,
  PHASE: ({ status }) => status?.phase,
}

const WIDE_COLUMNS: Columns = {
  ...COLUMNS,
  IMAGE: diskImageOf,
  BMC: (machine) => bmcOf(machine)?.url,
  LABELS: ({ metadata }) =>
    Object.entries(metadata.labels ?? {})
      .flatMap(([key, value]) => (key === SITE_LABEL ? [] : `${key}=${value}`))
      .join(','),
  CLUSTER: clusterNameOf,
  ROLE: (machine) => clusterNameOf(machine) && roleOf(machine),
  KUBELET: ({ status }) => status?.node?.kubeletVersion,
}

export default class MachineList extends BaseCommand {
  static override summary = 'List machines'
  static override examples = [
    '<%= config.bin %> machine list',
    '<%= config.bin %> machine list -l rack=a --json',
    '<%= config.bin %> machine list -o csv >rack.csv',
  ]
  static override flags = {
    ...selectorFlag,
    site: Flags.string({ description: 'Only the machines of this site; "" for those of none', helpValue: 'SITE' }),
    wide: Flags.boolean({ description: 'Also show the disk image, BMC, labels and cluster' }),
    output: Flags.option({ options: ['csv', 'yaml'] as const })({
      char: 'o',
      description: 'Print a file that "machine import" reads back',
      exclusive: ['json', 'wide'],
    }),
    ...stateFlags,
  }

  async run(): Promise<void> {
    const { flags } = await this.parse(MachineList)
    await using store = await openStoreOf(flags)
    const machines = await listMachines(store, flags)
    if (flags.output) {
      const { machinesAsCsv, machinesAsYaml } = await import('../../inventory/export.ts')
      return this.result(flags, machines, () => (flags.output === 'csv' ? machinesAsCsv : machinesAsYaml)(machines))
    }
    if (machines.length === 0 && !flags.json) return this.note(`no machines found in ${store.location}`)
    const columns = flags.wide ? WIDE_COLUMNS : COLUMNS
    const row = (machine: Machine): (string | undefined)[] => Object.values(columns).map((cell) => cell(machine))
    this.result(flags, machines, () => formatTable(Object.keys(columns), machines.map(row)))
  }
}
