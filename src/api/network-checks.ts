// What netplan's grammar lets through, but would leave a server without a network. No I/O.
import { cidrHolds, familyOf, withoutPrefix } from '../common/addresses.ts'
import type { BootNic } from './machine-schema.ts'
import { isDefaultRoute, LINK_KINDS, linksOf, lowerNames, masterOf, matchedMacs, reaches, stackOf } from './network.ts'
import type { Link, Network, Route } from './network-schema.ts'

export interface NetworkFault {
  path: PropertyKey[]
  message: string
}

type Faults = Generator<[field: PropertyKey[], message: string]>

const MAX_INTERFACE_NAME = 15
const USUAL_MTU = 1500
const LEAST_IPV6_MTU = 1280
const MONITOR_MS = 100
const ANYWHERE = { ipv4: '0.0.0.0/0', ipv6: '::/0' }

/** Gateways become routes, since netplan has deprecated them and cloud-init reads no `default`. */
function routesOf({ routes = [], gateway4, gateway6 }: Link): Route[] {
  const gateways = [gateway4, gateway6].flatMap((via): Route[] => (via ? [{ to: 'default', via }] : []))
  return [...gateways, ...routes].map((route) =>
    route.to === 'default' ? { ...route, to: ANYWHERE[familyOf(route.via ?? '')] } : route,
  )
}

/** Spells out what the systems would otherwise each decide in their own way. */
export function completed(given: Network, nics: BootNic[]): Network {
  const links = linksOf(given)
  const network: Network = { version: 2 }
  for (const link of links) {
    const { kind, name, gateway4: _4, gateway6: _6, ...fields } = link
    const routes = routesOf(link)
    const more: Partial<Link> & { parameters?: object } = routes.length > 0 ? { routes } : {}
    const master = masterOf(link, links)
    if (master?.kind === 'bonds' && master.mtu) more.mtu = link.mtu ?? master.mtu
    // A reservation at another DHCP server is for the MAC.
    if (link.dhcp4) more['dhcp-identifier'] = link['dhcp-identifier'] ?? 'mac'
    if (link.kind === 'bonds') more.parameters = { 'mii-monitor-interval': MONITOR_MS, ...link.parameters }
    if (link.kind === 'bonds' || link.kind === 'bridges') {
      // networkd would make one up, which breaks reservations and port security.
      const macs = matchedMacs(stackOf(link, links))
      more.macaddress = link.macaddress ?? nics.find(({ mac }) => macs.includes(mac))?.mac ?? macs[0]
    }
    Object.assign((network[kind] ??= {}), { [name]: { ...fields, ...more } })
  }
  return network
}

function mtuOf(link: Link, links: Link[]): number {
  const lower = link.kind === 'vlans' || link.kind === 'bridges' ? stackOf(link, links).slice(1) : []
  return link.mtu ?? lower.find(({ mtu }) => mtu)?.mtu ?? USUAL_MTU
}

function* structureFaults(link: Link, links: Link[]): Faults {
  const field = link.kind === 'vlans' ? 'link' : 'interfaces'
  const kernelName = link.kind === 'ethernets' && link.match ? (link['set-name'] ?? '') : link.name
  if (kernelName.length > MAX_INTERFACE_NAME)
    yield [[], `"${kernelName}" is over the ${MAX_INTERFACE_NAME} characters of an interface's name`]
  if (links.find(({ name }) => name === link.name) !== link) yield [[], 'another link has that name']
  for (const [index, name] of lowerNames(link).entries()) {
    const lower = links.find((other) => other.name === name)
    if (!lower) yield [[field], `there is no link "${name}"; define it, for example under ethernets`]
    else if (stackOf(lower, links).includes(link)) yield [[field], `"${name}" is itself made of "${link.name}"`]
    else if (link.kind === 'bonds' && lower.kind !== 'ethernets') yield [[field], `"${name}" is no NIC`]
    else if (link.kind === 'bridges' && lower.kind === 'bridges') yield [[field], `"${name}" is a bridge itself`]
    else if (link.kind === 'vlans' && masterOf(lower, links)?.kind === 'bonds')
      yield [[field], `"${name}" is in a bond; put the VLAN on that`]
    else if (link.kind !== 'vlans' && (masterOf(lower, links) !== link || lowerNames(link).indexOf(name) < index)) {
      yield [[field], `"${name}" is already a member of "${masterOf(lower, links)?.name}"`]
    } else if (
      link.kind === 'bonds' ? mtuOf(lower, links) !== mtuOf(link, links) : mtuOf(lower, links) < mtuOf(link, links)
    ) {
      yield [['mtu'], `${mtuOf(link, links)} does not fit the MTU of "${name}", which is ${mtuOf(lower, links)}`]
    }
  }
}

function* ownKindFaults(link: Link, links: Link[]): Faults {
  const earlier = links.slice(0, links.indexOf(link))
  if (link.kind === 'ethernets') {
    const { macaddress, ...others } = link.match ?? {}
    if (link.match && !macaddress && Object.keys(others).length === 0) yield [['match'], 'is empty']
    if (link['set-name'] && !link.match) yield [['set-name'], 'needs a match']
    if (macaddress && matchedMacs(earlier).includes(macaddress)) yield [['match'], `another link matches ${macaddress}`]
  }
  if (
    link.kind === 'vlans' &&
    earlier.some((one) => one.kind === 'vlans' && one.id === link.id && one.link === link.link)
  ) {
    yield [['id'], `"${link.link}" has that VLAN already`]
  }
  if (link.kind !== 'bonds') return
  const { mode, primary, 'lacp-rate': rate } = link.parameters ?? {}
  if (rate && mode !== '802.3ad') yield [['parameters', 'lacp-rate'], 'needs mode 802.3ad']
  if (primary && !link.interfaces.includes(primary)) yield [['parameters', 'primary'], `"${primary}" is not a member`]
  if (primary && !/backup|lb$/.test(mode ?? '')) yield [['parameters', 'primary'], 'needs a mode such as active-backup']
}

function* addressFaults(link: Link, links: Link[]): Faults {
  const { addresses = [], routes = [], dhcp4, dhcp6 } = link
  const master = masterOf(link, links)
  if (master && (addresses.length + routes.length > 0 || dhcp4 || dhcp6)) {
    yield [[], `is a member of "${master.name}", so its addresses and routes belong there`]
  }
  const all = links.flatMap((one) => one.addresses?.map(withoutPrefix) ?? [])
  const twice = addresses.map(withoutPrefix).find((address) => all.indexOf(address) !== all.lastIndexOf(address))
  if (twice) yield [['addresses'], `${twice} is given twice`]
  if (addresses.some((one) => familyOf(one) === 'ipv6') && mtuOf(link, links) < LEAST_IPV6_MTU) {
    yield [['mtu'], `IPv6 needs at least ${LEAST_IPV6_MTU}`]
  }
  const differ = JSON.stringify(link['dhcp4-overrides']) !== JSON.stringify(link['dhcp6-overrides'])
  if (dhcp4 && dhcp6 && differ) yield [['dhcp6-overrides'], 'must be the same as dhcp4-overrides']
  const keyOf = ({ to, metric, table }: Route): string => [to, metric, table].join()
  const defaults = links.flatMap((one) => one.routes?.filter(isDefaultRoute) ?? [])
  for (const route of routes) {
    const { to, via } = route
    const isLearned = familyOf(to) === 'ipv4' ? dhcp4 : dhcp6 || via?.startsWith('fe80:')
    if (!via && (isDefaultRoute(route) || route.scope === 'global'))
      yield [['routes'], `the route to ${to} needs a via`]
    else if (via && familyOf(via) !== familyOf(to)) yield [['routes'], `${via} cannot lead to ${to}, of another family`]
    else if (via && all.includes(via)) yield [['routes'], `${via} is the machine's own address`]
    else if (via && !isLearned && !route['on-link'] && !addresses.some((cidr) => cidrHolds(cidr, via))) {
      yield [['routes'], `${via} is in no subnet of this link; correct it, or add "on-link: true"`]
    } else if (isDefaultRoute(route) && defaults.find((one) => keyOf(one) === keyOf(route)) !== route) {
      yield [['routes'], 'another default route has the same metric; give one of them a higher one']
    }
  }
}

/** The server may be behind a relay, so any IPv4 route may lead to it. An install checks its real address. */
function wayBackFault(network: Network, nics: BootNic[]): string | undefined {
  const [boot] = nics.flatMap(({ ipv4 }) => ipv4 ?? [])
  const has = (texts: (link: Link) => string[] | undefined): boolean =>
    linksOf(network).some((link) => link.dhcp4 || texts(link)?.some((text) => familyOf(text) === 'ipv4'))
  if (!has(({ addresses }) => addresses)) return 'has no IPv4 address, so the new system could not report to the server'
  if (!boot || reaches(network, boot) || has(({ routes }) => routes?.map(({ to }) => to))) return undefined
  return `leaves no way back to the server; keep an address in the subnet of ${boot}, or add a route`
}

/** For a network that is `completed`. */
export function networkFaults(network: Network, nics: BootNic[]): NetworkFault[] {
  const links = linksOf(network)
  if (links.length === 0) return [{ path: [], message: `has none of ${LINK_KINDS.join(', ')}` }]
  const faults = links.flatMap((link) =>
    [structureFaults, ownKindFaults, addressFaults].flatMap((check) =>
      [...check(link, links)].map(([field, message]) => ({ path: [link.kind, link.name, ...field], message })),
    ),
  )
  const message = faults.length === 0 && wayBackFault(network, nics)
  return message ? [{ path: [], message }] : faults
}
