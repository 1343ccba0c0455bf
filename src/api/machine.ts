// Facts about a Machine. Callers ask here, so that few files know where the spec keeps them.
import { ACCEPTED } from './conditions.ts'
import type { Architecture, BmcSpec, BootNic, Machine, NetbootSpec } from './machine-schema.ts'

export type Firmware = 'bios' | 'uefi-ia32' | 'uefi-amd64' | 'uefi-arm64'

type HasSpec = Pick<Machine, 'spec'>

/** For the settings that have no accessor of their own. */
export function netbootOf({ spec }: HasSpec): NetbootSpec {
  return spec.host.netboot
}

export function bootNicsOf(machine: HasSpec): BootNic[] {
  return netbootOf(machine).dhcpLeases
}

export function macsOf(machine: HasSpec): string[] {
  return bootNicsOf(machine).map(({ mac }) => mac)
}

/** The fixed addresses from which it netboots. Behind another DHCP server it has none. */
export function bootAddressesOf(machine: HasSpec): string[] {
  return bootNicsOf(machine).flatMap(({ ipv4 }) => ipv4 ?? [])
}

/** The fixed addresses of the installed system. */
export function nodeAddressesOf(machine: HasSpec): string[] {
  return bootAddressesOf(machine)
}

/** The one that the kubelet, etcd and certificates use. */
export function nodeAddressOf(machine: HasSpec): string | undefined {
  return nodeAddressesOf(machine)[0]
}

export function bmcOf(machine: HasSpec): BmcSpec | undefined {
  return netbootOf(machine).redfish
}

/** Without one the machine is diskless. */
export function diskImageOf(machine: HasSpec): string | undefined {
  return netbootOf(machine).image
}

export function architectureOf(machine: HasSpec): Architecture {
  return netbootOf(machine).architecture ?? 'amd64'
}

/** Why a server has said that it does not serve the machine, if one has. */
export function recordedRefusal({ status }: Machine): string | undefined {
  return status?.conditions?.find(({ type }) => type === ACCEPTED)?.message
}
