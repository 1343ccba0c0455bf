import { clusterNameOf, roleOf } from '../../api/cluster.ts'
import { installedSystemOf, isInstalled } from '../../api/install.ts'
import { bmcOf, bootAddressesOf, diskImageOf, macsOf, netbootOf } from '../../api/machine.ts'
import { siteOf } from '../../api/resource.ts'
import type { Drifted } from '../../inventory/drift.ts'
import { labelsIn } from './metadata.ts'
import { type Columns, formatColumns } from './table.ts'

function installedOn({ status }: Drifted): string | undefined {
  const { image = 'unknown', system } = installedSystemOf(status) ?? {}
  const version = system?.version && !image.includes('@') ? `@${system.version}` : ''
  const drift = status?.outOfDate ? ` (out of date: ${status.outOfDate.join(', ')})` : ''
  return isInstalled(status) ? image + version + drift : undefined
}

const COLUMNS: Columns<Drifted> = {
  NAME: ({ metadata }) => metadata.name,
  MAC: (machine) => macsOf(machine).join(','),
  ADDRESS: (machine) => bootAddressesOf(machine).join(','),
  SITE: siteOf,
  'NETBOOT-IMAGE': (machine) => netbootOf(machine).netbootImage,
  PHASE: ({ status }) => status?.phase,
  INSTALLED: installedOn,
}

const WIDE_COLUMNS: Columns<Drifted> = {
  ...COLUMNS,
  IMAGE: diskImageOf,
  BMC: (machine) => bmcOf(machine)?.url,
  LABELS: ({ metadata }) => labelsIn(metadata),
  CLUSTER: clusterNameOf,
  ROLE: (machine) => clusterNameOf(machine) && roleOf(machine),
  KUBELET: ({ status }) => status?.node?.kubeletVersion,
  PROFILE: ({ spec }) => spec.profileRef?.name,
  LOCKED: ({ status }) => status?.lock && (status.lock.reason ?? 'yes'),
}

export function formatMachines(machines: Drifted[], { wide }: { wide: boolean }): string {
  return formatColumns(wide ? WIDE_COLUMNS : COLUMNS, machines)
}
