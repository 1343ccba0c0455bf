import { ACCEPTED } from './conditions.ts'
import type { Machine } from './machine-schema.ts'

export type Firmware = 'bios' | 'uefi-ia32' | 'uefi-amd64' | 'uefi-arm64'

export function macsOf({ spec }: Machine): string[] {
  return spec.host.netboot.dhcpLeases.map(({ mac }) => mac)
}

/** Why a server has said that it does not serve the machine, if one has. */
export function recordedRefusal({ status }: Machine): string | undefined {
  return status?.conditions?.find(({ type }) => type === ACCEPTED)?.message
}
