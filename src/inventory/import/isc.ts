// The hosts of ISC dhcpd, with the options that they get from the blocks around them and from their subnet.
import { isIPv4 } from 'node:net'
import { quoted } from '../../api/names.ts'
import { maskToPrefix } from '../../common/ipv4.ts'
import type { Entry, Inventory, Unstated } from './entry.ts'
import { type Block, blocksIn, type Statement } from './isc-blocks.ts'
import { joinSubnets } from './reservations.ts'
import { Subnets } from './subnets.ts'

export const ISC_HOST = /(?:^|[{};])[ \t]{0,99}host\s+[^\s{]{1,255}\s{0,99}(?:#.{0,255}\n\s{0,99}){0,9}\{/im
/** What is in these depends on the request, or on a lease from a pool, which a fixed address is not. */
const CONDITIONAL = /^(?:if|elsif|else|switch|class|subclass)\b/
const NETWORK_OPTIONS = ['option routers', 'option domain-name-servers', 'option subnet-mask']

interface Declared {
  source: string
  subnets: Subnets<Block>
  groups: Map<string | undefined, Block>
}

/** Innermost first. */
function around(block: Block | undefined): Block[] {
  return block ? [block, ...around(block.parent)] : []
}

/** The most specific first. A block around both the host and its subnet comes after the subnet. */
function scopesOf(host: Block, subnet: Block | undefined, { groups }: Declared): Block[] {
  const group = host.statements.get('group')?.values[0]
  const ofHost = group !== undefined && groups.has(group) ? [host, ...around(groups.get(group))] : around(host)
  const ofSubnet = around(subnet)
  return [...ofHost.filter((block) => !ofSubnet.includes(block)), ...ofSubnet]
}

/** dhcpd looks a name up when it starts. Here the answer could be another, so none is asked for. */
function unresolved(source: string, flag: 'gateway' | 'dns', statement?: Statement): Unstated | undefined {
  const name = statement?.values.find((value) => !isIPv4(value))
  if (!statement || name === undefined) return undefined
  const what = name === '=' ? 'is computed' : `${quoted(name)} is not an IPv4 address`
  const fault = `the ${flag === 'dns' ? 'DNS server' : 'router'} ${what}; write its address, or give --${flag}`
  return { addresses: [], message: `${source}:${statement.line}: ${fault}`, isFault: true }
}

function entryOf(host: Block, declared: Declared, notes: string[]): Entry | [] {
  const { source, subnets } = declared
  const place = `${source}:${host.line}`
  const written = host.statements.get('fixed-address')?.values ?? []
  // dhcpd uses only an address in a subnet that it serves.
  const served = written.filter((one) => !isIPv4(one) || subnets.holding(one).length > 0)
  const [address, ...more] = served.length > 0 ? served : written
  const [subnet] = subnets.holding(address ?? '')
  const scopes = scopesOf(host, subnet, declared)
  const option = (key: string): Statement | undefined =>
    scopes.map(({ statements }) => statements.get(`option ${key}`)).find(Boolean)
  if (host.statements.has('deny booting') || host.statements.has('ignore booting')) {
    notes.push(`${place}: skipped, as dhcpd does not answer it`)
    return []
  }

  const [hostName] = host.statements.get('option host-name')?.values ?? []
  const name = hostName === undefined || hostName === '=' ? host.head[1] : hostName
  const mac = host.statements.get('hardware ethernet')?.values ?? []
  const faults = mac.length === 1 ? [] : ['it needs one "hardware ethernet", ended by ";"']
  if (more.length > 0) faults.push('it has several fixed addresses; keep the one for the network that it boots on')
  if (address !== undefined && !isIPv4(address))
    faults.push(`its fixed-address ${quoted(address)} is not an IPv4 address; write one, since names are not looked up`)
  if (address === undefined) return { place, name, faults, settings: { mac } }

  const mask = option('subnet-mask')?.values[0] ?? subnet?.head[3]
  const [routers, dns] = [option('routers'), option('domain-name-servers')]
  const unstated = { gateway: unresolved(source, 'gateway', routers), dns: unresolved(source, 'dns', dns) }
  const settings = {
    mac,
    ip: [mask ? `${address}/${mask}` : address],
    nearbyGateways: unstated.gateway ? undefined : routers?.values,
    dns: unstated.dns ? undefined : dns?.values,
    unstated,
  }
  return { place, name, faults, settings }
}

function notesOn(source: string, { kind, statements, parent }: Block): string[] {
  const include = statements.get('include')
  const isConditional = CONDITIONAL.test(kind) && parent !== undefined
  return [
    ...(include ? [`${source}:${include.line}: the files that it includes are not read; import them too`] : []),
    ...NETWORK_OPTIONS.flatMap((key) => {
      const line = isConditional && statements.get(key)?.line
      return line ? `${source}:${line}: not applied, as it depends on what a client sends` : []
    }),
  ]
}

export function readIsc(source: string, text: string): Inventory {
  const blocks = blocksIn(source, text)
  const of = (kind: string): Block[] => blocks.filter((block) => block.kind === kind)
  const subnets = new Subnets<Block>()
  for (const block of of('subnet')) {
    const [, network = '', , mask = ''] = block.head
    if (isIPv4(network) && isIPv4(mask) && maskToPrefix(mask) !== undefined) subnets.add(network, mask, block)
  }
  const declared = { source, subnets, groups: new Map(of('group').map((group) => [group.head[1], group])) }
  const notes = blocks.flatMap((block) => notesOn(source, block))
  return { entries: joinSubnets(of('host').flatMap((host) => entryOf(host, declared, notes))), notes }
}
