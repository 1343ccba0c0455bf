// The names and URLs by which machines reach this server.
import { isIPv4 } from 'node:net'
import { hostname } from 'node:os'
import { redfishOrigin } from '../api/bmc-address.ts'
import type { Machine } from '../api/machine-schema.ts'
import { bootNicsOf } from '../api/machine.ts'
import { isAltName } from '../common/certificates.ts'
import { InputError } from '../common/errors.ts'
import type { MediaAddresses } from '../install/media.ts'
import { ANY_ADDRESS, localAddresses, localAddressFor } from '../net/interfaces.ts'
import type { ServerSettings } from './settings.ts'

export function tlsNames({ bindAddress, advertiseAddress, serveUrl, https }: ServerSettings): string[] {
  const addresses = bindAddress === ANY_ADDRESS ? localAddresses().map(({ address }) => address) : [bindAddress]
  const served = serveUrl && new URL(serveUrl).hostname.replace(/^\[|\]$|\.$/g, '')
  const names = [...https.altNames, served, advertiseAddress, ...addresses, hostname(), 'localhost']
  return [...new Set(names.flatMap((name) => (name && isAltName(name) ? name.toLowerCase() : [])))]
}

/** `--serve-url` names this host, unless it is a proxy's or another server's, which would not pass HTTPS on. */
export function httpsUrl({ serveUrl, http }: ServerSettings, port: number, ownAddress?: string): string | undefined {
  const namesThisHost = serveUrl && http.port !== 'off' && http.trustedProxies.length === 0
  const host = namesThisHost ? new URL(serveUrl).hostname : ownAddress
  return host && `https://${host}:${port}`
}

/** Each takes the address of ours that the client reaches. */
export interface Urls {
  serveUrl: (address: string) => string
  httpsUrl: (address: string) => string | undefined
  /** For a client whose own address is not known. */
  usualAddress: () => string | undefined
}

export function addressFacing({ bindAddress }: ServerSettings, peer: string | undefined): string | undefined {
  if (bindAddress !== ANY_ADDRESS) return bindAddress
  return peer && isIPv4(peer) ? localAddressFor(peer) : undefined
}

/** A BMC is often on another network than its server. Some take only HTTP, and some only HTTPS. */
export function mediaAddresses(settings: ServerSettings, urls: Urls, machine: Machine): MediaAddresses {
  const towardsBmc = addressFacing(settings, new URL(redfishOrigin(machine) ?? 'http://none').hostname)
  const address = addressFacing(settings, bootNicsOf(machine)[0]?.ipv4) ?? urls.usualAddress() ?? towardsBmc
  if (!address) {
    throw new InputError('no-server-address', 'cannot tell at which address the machine reaches this server', {
      hint: 'give the machine an --ip, or serve-pxe an --advertise-ip',
    })
  }
  const own = [urls.serveUrl(towardsBmc ?? address), urls.httpsUrl(towardsBmc ?? address) ?? []].flat()
  const forBmc = settings.mediaUrl ? [settings.mediaUrl] : own
  return { serveUrl: urls.serveUrl(address), httpsUrl: urls.httpsUrl(address), forBmc }
}
