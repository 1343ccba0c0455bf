import { BlockList, isIP } from 'node:net'
import { InputError } from '../../common/errors.ts'

const LOOPBACK = ['127.0.0.0/8', '::1/128']
const PRIVATE = ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', 'fc00::/7']

function inRange(host: string, range: string): boolean {
  const [, network = '', prefix] = /^(.*)\/(\d+)$/.exec(range) ?? []
  const version = isIP(host)
  if (version === 0 || version !== isIP(network) || Number(prefix) > (version === 4 ? 32 : 128)) return false
  const family = version === 4 ? 'ipv4' : 'ipv6'
  const list = new BlockList()
  list.addSubnet(network, Number(prefix), family)
  return list.check(host, family)
}

export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '')
}

function isLoopback(host: string): boolean {
  return host === 'localhost' || LOOPBACK.some((range) => inRange(host, range))
}

/** Judged as written, never by DNS: a forged answer could otherwise strip TLS from a public host. */
export function isLocalHost(url: URL): boolean {
  return isLoopback(hostOf(url)) || PRIVATE.some((range) => inRange(hostOf(url), range))
}

function exempts(rule: string, url: URL): boolean {
  const host = hostOf(url)
  if (rule === '*' || rule === host || inRange(host, rule)) return true
  const [, name, port] = /^(?:\*?\.)?(\[.*\]|[^:]+)(?::(\d+))?$/.exec(rule) ?? []
  if (port && port !== (url.port || (url.protocol === 'https:' ? '443' : '80'))) return false
  return name !== undefined && (url.hostname === name || (!isIP(host) && host.endsWith(`.${name}`)))
}

/** Follows HTTPS_PROXY, HTTP_PROXY and NO_PROXY as container tools do: address ranges count, loopback goes direct. */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv): string | undefined {
  const setting = (name: string): string => env[name] || env[name.toLowerCase()] || ''
  const variable = url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY'
  const value = setting(variable)
  const rules = setting('NO_PROXY')
    .toLowerCase()
    .split(/[\s,]+/)
  if (!value || isLoopback(hostOf(url)) || rules.some((rule) => exempts(rule, url))) return undefined
  const proxy = value.includes('://') ? value : `http://${value}`
  if (URL.canParse(proxy) && /^https?:/i.test(proxy)) return proxy
  // Not quoted, since it may hold a password.
  throw new InputError('bad-proxy', `${variable} is not an HTTP proxy's URL`, { hint: 'write http://HOST:PORT' })
}
