// The names and URLs by which machines reach this server.
import { hostname } from 'node:os'
import { isAltName } from '../common/certificates.ts'
import { ANY_ADDRESS, localAddresses } from '../net/interfaces.ts'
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
