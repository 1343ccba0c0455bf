import type { Machine } from '../api/machine-schema.ts'
import { OperatorError } from '../common/errors.ts'
import { findServerAddress } from '../netboot/interfaces.ts'
import type { ServerSettings } from './settings.ts'

/** The address to show at start-up, and the interface on which DHCP listens, if any. */
export function ownAddress(
  { bindAddress, advertiseAddress, dhcp }: ServerSettings,
  machines: Machine[],
): { address?: string; interfaceName?: string } {
  const leaseAddresses = machines.flatMap(({ spec }) => spec.host.netboot.dhcpLeases.flatMap(({ ipv4 }) => ipv4 ?? []))
  const servesLink = dhcp.port !== 'off' && (dhcp.interfaceName !== undefined || dhcp.autoInterface === true)
  try {
    const found = findServerAddress({ interfaceName: dhcp.interfaceName, bindAddress, leaseAddresses })
    return { address: advertiseAddress ?? found.address, interfaceName: servesLink ? found.interfaceName : undefined }
  } catch (error) {
    // Behind relays each reply names the address that faces its client, so no single one is needed.
    if (error instanceof OperatorError && !servesLink) return { address: advertiseAddress }
    throw error
  }
}
