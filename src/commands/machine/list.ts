import { Flags } from '@oclif/core'
import { clusterNameOf, roleOf } from '../../api/cluster.ts'
import { installedSystemOf, isInstalled } from '../../api/install.ts'
import { bmcOf, bootAddressesOf, diskImageOf, macsOf, netbootOf } from '../../api/machine.ts'
import { SITE_LABEL, siteOf } from '../../api/resource.ts'
import { type Drifted, withDrift } from '../../inventory/drift.ts'
import { listMachines } from '../../inventory/select.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { stateFlags } from '../../ui/flags/common.ts'
import { selectorFlag } from '../../ui/flags/machine-target.ts'
import { openStoreOf } from '../../ui/store.ts'
import { formatTable } from '../../ui/views/table.ts'

type Columns = Record<string, (machine: Drifted) => string | undefined>

function installedOn({ status }: Drifted): string | undefined {
  const { image = 'unknown', system } = installedSystemOf(status) ?? {}
  const version = system?.version && !image.includes('@') ? `@${system.version}` : ''
  const drift = status?.outOfDate ? ` (out of date: ${status.outOfDate.join(', ')})` : ''
  return isInstalled(status) ? image + version + drift : undefined
}

const COLUMNS: Columns = {
  NAME: ({ metadata }) => metadata.name,
  MAC: (machine) => macsOf(machine).join(','),
  ADDRESS: (machine) => bootAddressesOf(machine).join(','),
  SITE: siteOf,
  'NETBOOT-IMAGE': (machine) => netbootOf(machine).netbootImage,
  PHASE: ({ status }) => status?.phase,
  INSTALLED: installedOn,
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
  PROFILE: ({ spec }) => spec.profileRef?.name,
  LOCKED: ({ status }) => status?.lock && (status.lock.reason ?? 'yes'),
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
    const machines = await withDrift(store, await listMachines(store, flags))
    if (flags.output) {
      const { machinesAsCsv, machinesAsYaml } = await import('../../inventory/export.ts')
      return this.result(flags, machines, () => (flags.output === 'csv' ? machinesAsCsv : machinesAsYaml)(machines))
    }
    if (machines.length === 0 && !flags.json) return this.note(`no machines found in ${store.location}`)
    const columns = flags.wide ? WIDE_COLUMNS : COLUMNS
    const row = (machine: Drifted): (string | undefined)[] => Object.values(columns).map((cell) => cell(machine))
    this.result(flags, machines, () => formatTable(Object.keys(columns), machines.map(row)))
  }
}
