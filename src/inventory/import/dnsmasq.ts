// dnsmasq's hosts, with the netmask, router and DNS servers that it would give each.
import { isIPv4 } from 'node:net'
import { normalizeMac, quoted } from '../../api/names.ts'
import { ipv4ToNumber } from '../../common/ipv4.ts'
import { type Directive, directivesIn, hardwareAddressIn } from './dnsmasq-lines.ts'
import { DnsmasqRules, type Offer, tagsIn } from './dnsmasq-options.ts'
import type { Entry, EntrySettings, Inventory, Unstated } from './entry.ts'
import { IN_PARTS, MAX_MACHINES, refusal } from './limits.ts'
import { joinSubnets } from './reservations.ts'

/** Tags, client ids, IPv6 addresses and lease times. */
const NOT_OURS = /^(?:set:|net:|tag:|id:|\[)|^(?:\d+[smhdw]?|infinite)$/i
const OTHER_FILES = /^(?:conf-(?:file|dir|script)|dhcp-(?:hosts|opts)(?:file|dir)|read-ethers)$/
const TOGETHER = 'import them together, as in "cat FILE... | metalman machine import -"'
/** In an option it stands for dnsmasq's own address. */
const ITSELF = '0.0.0.0'

export const DNSMASQ_HOST = /^[ \t]*(?:--)?dhcp-(?:host|hostsfile|hostsdir|range)[ \t]*=/m

interface Server {
  source: string
  rules: DnsmasqRules
  addresses: string[]
  servesDns: boolean
  /** A hosts file alone says nothing about options. */
  isConfigured: boolean
}

/** A client that is given classless routes ignores the router option. */
function routersIn({ option }: Offer): string[] | undefined {
  const routes = option('routes')?.values ?? []
  const at = routes.indexOf('0.0.0.0/0')
  return at < 0 ? option('router')?.values : routes.slice(at + 1, at + 2)
}

function withItself(server: Server, flag: 'gateway' | 'dns', values: string[], host: string): Unstated {
  const distance = (address: string): number => (ipv4ToNumber(address) ^ ipv4ToNumber(host)) >>> 0
  const [own] = server.addresses.toSorted((one, other) => distance(one) - distance(other))
  const role = `${server.source}: dnsmasq names its own host as the ${flag === 'dns' ? 'DNS server' : 'router'}`
  return {
    addresses: values.flatMap((value) => (value === ITSELF ? (own ?? []) : value)),
    message: own
      ? `${role}, so machines get ${own}; give --${flag} if that host will not be one any more`
      : `${role}, but the file does not have its address, so that is left out; give --${flag}`,
  }
}

function optionsFor(server: Server, offer: Offer, address: string): EntrySettings {
  if (!server.isConfigured) {
    const message = `${server.source}: a hosts file names no router or DNS server; give --gateway and --dns`
    return { unstated: { gateway: { addresses: [], message }, dns: { addresses: [], message } } }
  }
  const routers = routersIn(offer) ?? [ITSELF]
  const dns = offer.option('dns')?.values ?? (server.servesDns ? [ITSELF] : [])
  const unstated = {
    gateway: routers[0] === ITSELF ? withItself(server, 'gateway', routers, address) : undefined,
    dns: dns.includes(ITSELF) ? withItself(server, 'dns', dns, address) : undefined,
  }
  return {
    nearbyGateways: unstated.gateway ? undefined : routers.filter((router) => router !== ITSELF),
    dns: unstated.dns || dns.length === 0 ? undefined : dns,
    unstated,
  }
}

function entryOf(server: Server, { place, values }: Directive, notes: Set<string>): Entry | undefined {
  const skip = (reason: string): undefined => void notes.add(`${place}: skipped, as ${reason}`)
  if (values.includes('ignore')) return skip('dnsmasq ignores it')
  const fields = values.filter((value) => value && !NOT_OURS.test(value))
  const mac = fields.flatMap((value) => hardwareAddressIn(value) ?? [])
  const others = fields.filter((value) => !hardwareAddressIn(value))
  const [address, ...moreAddresses] = others.filter((value) => /^[\d.]+$/.test(value))
  const [name, ...moreNames] = others.filter((value) => !/^[\d.]+$/.test(value))
  if (others.length === 0 && mac.every((one) => one.includes('*'))) return skip('it is a rule and not one host')
  const faults = [
    ...(mac.length === 0 ? ['it has no MAC address, and metalman knows machines by no other'] : []),
    ...mac.filter((one) => !normalizeMac(one)).map((one) => `${quoted(one)} is not one MAC address`),
    ...[...moreAddresses, ...moreNames].map((one) => `${quoted(one)} is a second address or name`),
  ]
  // A line with tag: is used only where those tags are set.
  const tags = tagsIn(values, /^(?:set|net|tag):/).filter((tag) => !tag.startsWith('!'))
  const offer = server.rules.offerFor(mac[0] ?? '', address, tags)
  if (offer.isIgnored) return skip('dnsmasq ignores it')
  if (!address) return { place, name, faults, settings: { mac } }
  for (const rule of offer.undecided)
    notes.add(`${rule.place}: not applied, as the file does not say which hosts have ${quoted(rule.needs.join())}`)
  const ip = [offer.mask ? `${address}/${offer.mask}` : address]
  const settings = { mac, ip, sharesAddress: mac.length > 1, ...optionsFor(server, offer, address) }
  const named = settings.nearbyGateways?.find((router) => !isIPv4(router))
  if (named) faults.push(`its router ${quoted(named)} is not an IPv4 address`)
  return { place, name, faults, settings }
}

/** `netmask` is for the ranges that have none. */
export function readDnsmasq(source: string, text: string, netmask?: string): Inventory {
  const directives = directivesIn(source, text)
  const of = (key: string): Directive[] => directives.filter((one) => one.key === key)
  const [hosts, others] = [of('dhcp-host'), directives.filter(({ key }) => OTHER_FILES.test(key))]
  if (hosts.length > MAX_MACHINES) throw refusal(source, `has ${hosts.length} hosts`, IN_PARTS)
  if (hosts.length === 0)
    throw refusal(source, 'has no dhcp-host line', `if the hosts are in files that it names, ${TOGETHER}`)
  const listening = of('listen-address').flatMap(({ values }) => values)
  const server = {
    source,
    rules: new DnsmasqRules(source, directives, netmask),
    addresses: listening.filter((one) => isIPv4(one) && !/^(?:127|0)\./.test(one)).slice(0, 256),
    // On any other port its clients could not reach it, so it does not name itself.
    servesDns: (of('port').at(-1)?.values[0] ?? '53') === '53',
    isConfigured: directives.some(({ key }) => /^dhcp-(?:range|option)/.test(key)),
  }
  const notes = new Set(others.map(({ place }) => `${place}: the files that it names are not opened; ${TOGETHER}`))
  const entries = hosts.flatMap((host) => entryOf(server, host, notes) ?? [])
  return { entries: joinSubnets(entries), notes: [...notes] }
}
