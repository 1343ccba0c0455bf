// How operators and other tools spell a BMC's address, and the fingerprint of its certificate.
import { isIPv4, isIPv6 } from 'node:net'
import { InputError } from '../common/errors.ts'
import { bmcOf } from './machine.ts'
import type { Machine } from './machine-schema.ts'

export type BmcAddress =
  | { protocol: 'redfish'; origin: string; systemPath?: string }
  /** An IPv6 `host` has no brackets. */
  | { protocol: 'ipmi'; host: string; port: number }

export const IPMI_PORT = 623
/** Metal3's prefixes pick a boot method or a driver there; here they all mean Redfish. */
const REDFISH_SCHEME =
  /^(?:https?|(?:redfish(?:-virtualmedia|-uefihttp)?|(?:idrac|ilo5)-(?:redfish|virtualmedia))(?:\+https?)?)$/
const AUTHORITY = /^(\[[\da-f:.]+\]|[\w-]+(?:\.[\w-]+)*\.?)(?::(\d+))?$/i
const ABOVE_A_SYSTEM = /^(?:\/redfish(?:\/v1(?:\/Systems)?)?)?\/*$/i
const SYSTEM = /^\/redfish\/v1\/Systems\/(?!\.+\/?$)[\w.~%:+=,-]+\/?$/i

/** The text is left out, since it may hold a password. */
function refuse(fault: string): InputError {
  return new InputError('bad-bmc-address', `the BMC address ${fault}`, {
    hint: 'write it as https://10.0.1.5, redfish://10.0.1.5/redfish/v1/Systems/1 or ipmi://10.0.1.5',
  })
}

function parseAuthority(text: string): { hostname: string; port: number | undefined } {
  const [, host, port] = AUTHORITY.exec(isIPv6(text) ? `[${text}]` : text) ?? []
  const hostname = host && URL.canParse(`https://${host}`) ? new URL(`https://${host}`).hostname : undefined
  // URLs read 10.5 and 010.0.0.5 as addresses that the operator did not mean.
  if (!hostname || (isIPv4(hostname) && hostname !== host)) throw refuse('has no valid host and port')
  if (port === undefined) return { hostname, port }
  if (Number(port) < 1 || Number(port) > 65_535) throw refuse('has a port outside 1 to 65535')
  return { hostname, port: Number(port) }
}

/** Without a scheme an address means Redfish over HTTPS. Fails with `bad-bmc-address`. */
export function parseBmcAddress(text: string): BmcAddress {
  if (text.includes('@')) throw refuse('must not hold a user name or password')
  const [, written = 'https', authority = '', path = ''] = /^(?:([^:/]*):\/\/)?([^/]*)(.*)$/s.exec(text) ?? []
  const scheme = written.toLowerCase()
  if (scheme !== 'ipmi' && !REDFISH_SCHEME.test(scheme)) throw refuse('has a scheme that is neither Redfish nor IPMI')
  const { hostname, port } = parseAuthority(authority)
  if (scheme === 'ipmi') {
    if (path !== '' && path !== '/') throw refuse('cannot have a path with IPMI')
    return { protocol: 'ipmi', host: hostname.replace(/^\[|\]$/g, ''), port: port ?? IPMI_PORT }
  }
  const transport = /(?:^|\+)http$/.test(scheme) ? 'http' : 'https'
  const { origin } = new URL(`${transport}://${hostname}:${port ?? ''}`)
  if (ABOVE_A_SYSTEM.test(path)) return { protocol: 'redfish', origin }
  if (!SYSTEM.test(path)) throw refuse('has a path that is not that of a Redfish system')
  return { protocol: 'redfish', origin, systemPath: path }
}

/** Undefined for a machine without a Redfish BMC. */
export function redfishOrigin(machine: Machine): string | undefined {
  const url = bmcOf(machine)?.url
  const address = url === undefined ? undefined : parseBmcAddress(url)
  return address?.protocol === 'redfish' ? address.origin : undefined
}

/** Equal for machines that share one BMC. A port of its own makes another BMC, as behind a port forwarder. */
export function bmcKey(machine: Machine): string | undefined {
  const url = bmcOf(machine)?.url
  if (url === undefined) return undefined
  const key = (host: string, port: string | number): string => `${host.replace(/^\[|[\].]$/g, '')} ${port}`.trimEnd()
  try {
    const address = parseBmcAddress(url)
    if (address.protocol === 'ipmi') return key(address.host, address.port === IPMI_PORT ? '' : address.port)
    const { hostname, port } = new URL(address.origin)
    return key(hostname, port)
  } catch {
    // Opening the BMC reports the fault, for this machine alone.
    return url
  }
}

/** A SHA-256 as lower-case hex with colons, from the spellings that browsers and openssl print. */
export function normalizeFingerprint(text: string): string | undefined {
  const digits = text
    .toLowerCase()
    .replace(/^\s*sha-?256(?: fingerprint)?[:=]/, '')
    .replace(/[\s:]/g, '')
  return /^[\da-f]{64}$/.test(digits) ? digits.replace(/..(?!$)/g, '$&:') : undefined
}
