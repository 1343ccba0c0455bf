// Ignition parses URLs with Go's net/url, which refuses much that `new URL` would repair, and the other way round.

const SCHEME = /^([a-z][a-z0-9+.-]*):/i
const BROKEN_ESCAPE = /%(?![0-9a-f]{2})/i
const NOT_IN_USER = /[^\w.:~!$&'()*+,;=%@-]/
const NOT_IN_HOST = /[^\w.:~!$&'()*+,;=%<>"\]\u0080-\uffff-]|%(?!25|[89a-f][0-9a-f])/i

export interface ParsedUrl {
  /** In lower case; empty if there is none. */
  scheme: string
  /** What stands between the scheme and the query. */
  body: string
  query: string
}

function cut(text: string, separator: string): [string, string] {
  const at = text.indexOf(separator)
  return at < 0 ? [text, ''] : [text.slice(0, at), text.slice(at + separator.length)]
}

function isAuthority(authority: string): boolean {
  const hostStart = authority.lastIndexOf('@') + 1
  const [user, host] = [authority.slice(0, hostStart), authority.slice(hostStart)]
  if (NOT_IN_USER.test(user) || BROKEN_ESCAPE.test(user)) return false
  if (host.startsWith('[')) {
    const address = /^\[([0-9a-f:.]+)(?:%25[^\]]+)?\](?::\d*)?$/i.exec(host)?.[1]
    return address !== undefined && URL.canParse(`http://[${address}]`)
  }
  const colon = host.lastIndexOf(':')
  return !NOT_IN_HOST.test(host) && (colon < 0 || /^\d*$/.test(host.slice(colon + 1)))
}

export function schemeOf(url: string): string {
  return SCHEME.exec(url)?.[1]?.toLowerCase() ?? ''
}

/** Nothing if Ignition would call the URL invalid. */
export function parseUrl(url: string): ParsedUrl | undefined {
  const [address, fragment] = cut(url, '#')
  if (/[^ -~\u0080-\uffff]/.test(address) || BROKEN_ESCAPE.test(fragment)) return undefined
  const scheme = schemeOf(address)
  const [body, query] = cut(address.slice(scheme ? scheme.length + 1 : 0), '?')
  if (body.startsWith('/') && BROKEN_ESCAPE.test(body)) return undefined
  if (body.startsWith('//') && !isAuthority(cut(body.slice(2), '/')[0])) return undefined
  return { scheme, body, query }
}

export function isHttp(scheme: string | undefined): boolean {
  return scheme === 'http' || scheme === 'https'
}
