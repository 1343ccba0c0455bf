import { nodeNameOf } from '../api/cluster.ts'
import { bootNicsOf } from '../api/machine.ts'
import type { BootNic, Machine } from '../api/machine-schema.ts'
import { maskToPrefix } from '../common/ipv4.ts'

const MAX_HOSTNAME_LENGTH = 64
const FIRST_ROUTE_METRIC = 100

export interface NicSettings {
  /** Safe in file names. */
  id: string
  mac: string
  /** In CIDR form. Without one the NIC asks by DHCP. */
  address: string | undefined
  gateway: string | undefined
  dns: string[]
  /** Earlier NICs' default routes are preferred. */
  metric: number
  /** Whether the boot waits for it: a spare NIC may well be unplugged. */
  required: boolean
}

/** What a machine's record says about its operating system, whichever first-boot tool applies it. */
export interface HostSettings {
  hostname: string
  nics: NicSettings[]
  sshAuthorizedKeys: string[]
}

export function cidrOf({ ipv4, subnetMask }: Pick<BootNic, 'ipv4' | 'subnetMask'>): string | undefined {
  return ipv4 && subnetMask && `${ipv4}/${maskToPrefix(subnetMask)}`
}

export function hostSettingsOf({ metadata, spec }: Machine): HostSettings {
  const name = nodeNameOf({ metadata, spec })
  const nics = bootNicsOf({ spec }).map(({ mac, ipv4, subnetMask, gateway, dns = [] }, index) => ({
    id: `metalman-${mac.replaceAll(':', '')}`,
    mac,
    address: cidrOf({ ipv4, subnetMask }),
    gateway,
    dns,
    metric: FIRST_ROUTE_METRIC + index,
    required: index === 0,
  }))
  return {
    hostname: name.length <= MAX_HOSTNAME_LENGTH ? name : name.replace(/\..*/, '').slice(0, MAX_HOSTNAME_LENGTH - 1),
    nics,
    sshAuthorizedKeys: spec.os?.sshAuthorizedKeys ?? [],
  }
}
