import { bootAddressesOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { OperatorError } from '../common/errors.ts'
import { findServerAddress, localAddresses } from '../net/interfaces.ts'
import type { ServerSettings } from './settings.ts'

/** The address to show at start-up, and the interface on which DHCP listens, if any. */
export function ownAddress(
  { bindAddress, advertiseAddress, dhcp }: ServerSettings,
  machines: Machine[],
): { address?: string; interfaceName?: string } {
  const leaseAddresses = machines.flatMap(bootAddressesOf)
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

/** The choice goes through every machine, so it is made anew only this often, or when the host's addresses change. */
const CHOICE_MS = 30_000

/** Gives the last address known while its interface is down. */
export function followOwnAddress(settings: ServerSettings, machines: () => Machine[]): () => string | undefined {
  let known: string | undefined
  let last = { basis: '', at: 0 }
  return () => {
    const now = { basis: JSON.stringify(localAddresses()), at: performance.now() }
    if (known && now.basis === last.basis && now.at - last.at < CHOICE_MS) return known
    last = now
    try {
      known = ownAddress(settings, machines()).address
    } catch (error) {
      if (!(error instanceof OperatorError)) throw error
    }
    return known
  }
}
