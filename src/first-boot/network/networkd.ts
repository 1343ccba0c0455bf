// A network as systemd-networkd's files, for Flatcar and Debian under Ignition.
import { linksOf, masterOf } from '../../api/network.ts'
import type { Link, Network } from '../../api/network-schema.ts'
import { formatIni, type Section } from './ini.ts'

const FOLDER = '/etc/systemd/network'

const word = (value: boolean | undefined): string | undefined =>
  value === undefined ? undefined : value ? 'yes' : 'no'
/** A bare number would be seconds. */
const milliseconds = (value: number | undefined): string | undefined => (value === undefined ? undefined : `${value}ms`)

function matchOf(link: Link, links: Link[]): Section {
  if (link.kind !== 'ethernets' || !link.match) return ['Match', { Name: link.name }]
  const { macaddress, name, driver } = link.match
  // A member takes its bond's MAC. Bonds, bridges and VLANs take a NIC's, but are of other types.
  const key = link.macaddress || masterOf(link, links)?.kind === 'bonds' ? 'PermanentMACAddress' : 'MACAddress'
  return ['Match', { [key]: macaddress, Name: name && (link['set-name'] ?? name), Driver: driver, Type: 'ether' }]
}

function deviceOf(link: Link): Section[] {
  const device = (Kind: string): Section => [
    'NetDev',
    { Name: link.name, Kind, MTUBytes: link.mtu, MACAddress: link.macaddress },
  ]
  if (link.kind === 'vlans') return [device('vlan'), ['VLAN', { Id: link.id }]]
  if (link.kind === 'bridges') {
    // netplan's default, which is not networkd's.
    const { stp = link.parameters && true, 'forward-delay': delay, priority } = link.parameters ?? {}
    return [device('bridge'), ['Bridge', { STP: word(stp), ForwardDelaySec: delay, Priority: priority }]]
  }
  if (link.kind !== 'bonds') return []
  const parameters = link.parameters ?? {}
  const bond = {
    Mode: parameters.mode,
    LACPTransmitRate: parameters['lacp-rate'],
    TransmitHashPolicy: parameters['transmit-hash-policy'],
    AdSelect: parameters['ad-select'],
    MIIMonitorSec: milliseconds(parameters['mii-monitor-interval']),
    UpDelaySec: milliseconds(parameters['up-delay']),
    DownDelaySec: milliseconds(parameters['down-delay']),
    MinLinks: parameters['min-links'],
  }
  return [device('bond'), ['Bond', bond]]
}

function addressingOf(link: Link): Section[] {
  const { routes = [], 'routing-policy': rules = [], 'dhcp4-overrides': v4 = {}, 'dhcp6-overrides': v6 = {} } = link
  const dhcp4 = {
    ClientIdentifier: link['dhcp-identifier'],
    RouteMetric: v4['route-metric'],
    UseDNS: word(v4['use-dns']),
    UseRoutes: word(v4['use-routes']),
    UseGateway: word(v4['use-routes']),
  }
  return [
    ['DHCPv4', dhcp4],
    ['DHCPv6', { UseDNS: word(v6['use-dns']) }],
    ['IPv6AcceptRA', { RouteMetric: v6['route-metric'], UseGateway: word(v6['use-routes']) }],
    ...routes.map(({ to, via, from, metric, table, mtu, scope, 'on-link': onLink }): Section => {
      const path = { Destination: to, Gateway: via, GatewayOnLink: word(onLink), PreferredSource: from }
      return ['Route', { ...path, Metric: metric, Table: table, MTUBytes: mtu, Scope: scope }]
    }),
    ...rules.map(({ from, to, table, priority }): Section => [
      'RoutingPolicyRule',
      { From: from, To: to, Table: table, Priority: priority },
    ]),
  ]
}

function networkOf(link: Link, links: Link[]): Section[] {
  const { dhcp4, dhcp6, addresses = [], nameservers } = link
  const master = masterOf(link, links)
  const isBare = !master && !dhcp4 && !dhcp6 && addresses.length === 0
  const isLocalOff = master !== undefined || link['link-local']?.length === 0
  const settings = {
    DHCP: dhcp4 && dhcp6 ? 'yes' : dhcp4 ? 'ipv4' : dhcp6 ? 'ipv6' : undefined,
    Address: addresses,
    DNS: nameservers?.addresses,
    Domains: nameservers?.search?.join(' '),
    IPv6AcceptRA: word(isLocalOff ? false : link['accept-ra']),
    LinkLocalAddressing: isLocalOff ? 'no' : undefined,
    Bond: master?.kind === 'bonds' ? master.name : undefined,
    Bridge: master?.kind === 'bridges' ? master.name : undefined,
    PrimarySlave: master?.kind === 'bonds' && master.parameters?.primary === link.name ? 'yes' : undefined,
    VLAN: links.flatMap((other) => (other.kind === 'vlans' && other.link === link.name ? other.name : [])),
    ConfigureWithoutCarrier: link.kind === 'bridges' ? 'yes' : undefined,
  }
  // One dead cable of a bond must not hold up the boot.
  const required = link.optional || master || isBare ? 'no' : undefined
  const own = { MTUBytes: link.mtu, MACAddress: link.macaddress, RequiredForOnline: required }
  return [matchOf(link, links), ['Link', own], ['Network', settings], ...addressingOf(link)]
}

/** udev reads these, also where NetworkManager runs. */
function linkFileOf(link: Link): Section[] {
  if (link.kind !== 'ethernets' || !(link['set-name'] || link.wakeonlan)) return []
  const { macaddress, name, driver } = link.match ?? { name: link.name }
  // The first file that matches is the only one, so this one must name the NIC as the default would.
  const naming = link['set-name']
    ? { Name: link['set-name'] }
    : { NamePolicy: 'keep kernel database onboard slot path' }
  return [
    ['Match', { PermanentMACAddress: macaddress, OriginalName: name, Driver: driver, Type: 'ether' }],
    ['Link', { ...naming, WakeOnLan: link.wakeonlan ? 'magic' : undefined }],
  ]
}

/** By path. */
export function networkdFiles(network: Network, isWhole: boolean): Record<string, string> {
  const links = linksOf(network)
  const files = links.flatMap((link) =>
    Object.entries({ link: linkFileOf(link), netdev: deviceOf(link), network: networkOf(link, links) })
      .filter(([, sections]) => sections.length > 0)
      .map(([suffix, sections]) => [`${FOLDER}/50-${link.name}.${suffix}`, formatIni(sections)] as const),
  )
  // Flatcar's own file runs DHCP on everything else. An empty one masks it.
  return { ...Object.fromEntries(files), ...(isWhole && { [`${FOLDER}/zz-default.network`]: '' }) }
}
