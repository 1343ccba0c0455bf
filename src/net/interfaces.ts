// This host's addresses, routes and neighbours, read from the kernel's tables. Nothing here sends a packet.
import { readFileSync } from 'node:fs'
import { endianness, networkInterfaces } from 'node:os'
import { InputError, OperatorError } from '../common/errors.ts'
import { ipv4ToNumber, numberToIpv4, sameSubnet } from '../common/ipv4.ts'
import { orElse } from './or-else.ts'

export interface LocalAddress {
  interfaceName: string
  address: string
  netmask: string
  mtu: number
}

export interface Route {
  interfaceName: string
  destination: string
  netmask: string
  /** Absent when the destination is on the link. */
  gateway?: string
  metric: number
}

export interface HostNetwork {
  /** Every interface, including those that are down or have no address. */
  interfaceNames: string[]
  addresses: LocalAddress[]
  /** Best first. */
  routes: Route[]
}

export const ANY_ADDRESS = '0.0.0.0'
const ETHERNET_MTU = 1500
const ROUTE_REJECTS = 0x200
const NEIGHBOUR_COMPLETE = 0x2
const CACHE_MS = 1000
const NEIGHBOUR_RETRY_MS = 50

/** Empty where the system has no such file. */
const readKernelFile = (path: string): string => orElse(() => readFileSync(path, 'utf8'), '')

function tableRows(path: string): string[][] {
  const lines = readKernelFile(path).trim().split('\n')
  return lines.slice(1).map((line) => line.trim().split(/\s+/))
}

function routeAddress(hex: string): string {
  const bytes = Buffer.from(hex, 'hex')
  return numberToIpv4(endianness() === 'LE' ? bytes.readUInt32LE() : bytes.readUInt32BE())
}

function readRoutes(): Route[] {
  return tableRows('/proc/net/route')
    .filter(([name, , , flags = '']) => name !== '*' && !(parseInt(flags, 16) & ROUTE_REJECTS))
    .map(([interfaceName = '', destination = '', gateway = '', , , , metric, mask = '']) => ({
      interfaceName,
      destination: routeAddress(destination),
      netmask: routeAddress(mask),
      gateway: routeAddress(gateway) === ANY_ADDRESS ? undefined : routeAddress(gateway),
      metric: Number(metric),
    }))
    .sort((a, b) => ipv4ToNumber(b.netmask) - ipv4ToNumber(a.netmask) || a.metric - b.metric)
}

function localAddress(interfaceName: string, address: string, netmask: string): LocalAddress {
  const mtu = Number(readKernelFile(`/sys/class/net/${interfaceName}/mtu`)) || ETHERNET_MTU
  return { interfaceName, address, netmask, mtu }
}

/**
 * Node leaves out links without carrier, which is the state of a bridge or a cable until the first machine powers on.
 * The kernel still lists their addresses as local, and their subnets as routes.
 */
function addressesWithoutCarrier(running: LocalAddress[], routes: Route[]): LocalAddress[] {
  const idleRoutes = routes.filter(
    (route) => !route.gateway && !running.some(({ interfaceName }) => interfaceName === route.interfaceName),
  )
  if (idleRoutes.length === 0) return []
  const entries = readKernelFile('/proc/net/fib_trie').matchAll(/\|-- (\S+)\n(?:\s+\/.*\n)*?\s+\/32 host LOCAL/g)
  return [...new Set([...entries].map(([, address = '']) => address))].flatMap((address) => {
    const route = idleRoutes.find(({ destination, netmask }) => sameSubnet(address, destination, netmask))
    const isNew = !running.some((known) => known.address === address)
    return route && isNew ? [localAddress(route.interfaceName, address, route.netmask)] : []
  })
}

/** The present state, uncached. */
export function readHostNetwork(): HostNetwork {
  const routes = readRoutes()
  const running = Object.entries(networkInterfaces()).flatMap(([label, entries = []]) =>
    entries
      .filter(({ family }) => family === 'IPv4')
      // `eth0:1` labels an address of eth0.
      .map(({ address, netmask }) => localAddress(label.replace(/:.*/, ''), address, netmask)),
  )
  const listed = [...readKernelFile('/proc/net/dev').matchAll(/^\s*([^\s:]+):/gm)].map(([, name = '']) => name)
  return {
    interfaceNames: [...new Set([...listed, ...running.map(({ interfaceName }) => interfaceName)])],
    addresses: [...running, ...addressesWithoutCarrier(running, routes)],
    routes,
  }
}

/** Gives the last reading if it is younger than the caller asks for. */
function cached<T>(read: () => T): (maxAgeMs: number) => T {
  let last: { value: T; readAt: number } | undefined
  return (maxAgeMs) => {
    if (!last || performance.now() - last.readAt >= maxAgeMs) last = { value: read(), readAt: performance.now() }
    return last.value
  }
}

const recentNetwork = cached(readHostNetwork)

/** IPv4 addresses of the interfaces that are up, with or without carrier. At most a second old. */
export function localAddresses(): LocalAddress[] {
  return recentNetwork(CACHE_MS).addresses
}

/** The one of `addresses` whose subnet holds the peer, the narrowest if several do. */
export function addressInSubnetOf(peer: string, addresses: LocalAddress[]): LocalAddress | undefined {
  let best: LocalAddress | undefined
  for (const local of addresses) {
    if (!sameSubnet(local.address, peer, local.netmask)) continue
    if (!best || ipv4ToNumber(local.netmask) > ipv4ToNumber(best.netmask)) best = local
  }
  return best
}

function sourceOfRoute(route: Route | undefined, addresses: LocalAddress[]): LocalAddress | undefined {
  const candidates = addresses.filter(({ interfaceName }) => interfaceName === route?.interfaceName)
  return (route?.gateway ? addressInSubnetOf(route.gateway, candidates) : undefined) ?? candidates[0]
}

function sourceFor(peer: string, addresses: LocalAddress[], routes: Route[]): LocalAddress | undefined {
  const leadsThere = ({ destination, netmask }: Route): boolean => sameSubnet(peer, destination, netmask)
  return addressInSubnetOf(peer, addresses) ?? sourceOfRoute(routes.find(leadsThere), addresses)
}

let lastSource: { peer: string; network: HostNetwork; address: string | undefined } | undefined

/** The address that we would reach a peer from, by tables at most a second old. */
export function localAddressFor(peer: string): string | undefined {
  const network = recentNetwork(CACHE_MS)
  // A relay asks many times in a row.
  if (lastSource?.peer !== peer || lastSource.network !== network) {
    lastSource = { peer, network, address: sourceFor(peer, network.addresses, network.routes)?.address }
  }
  return lastSource.address
}

const recentNeighbours = cached(() => {
  const complete = tableRows('/proc/net/arp').filter(([, , flags]) => Number(flags) & NEIGHBOUR_COMPLETE)
  return new Map(complete.map(([address, , , mac]) => [address, mac]))
})

/** The MAC behind an address on one of our links, if the kernel has lately exchanged packets with it. */
export function neighbourMac(address: string): string | undefined {
  return recentNeighbours(CACHE_MS).get(address) ?? recentNeighbours(NEIGHBOUR_RETRY_MS).get(address)
}

function listAddresses(addresses: LocalAddress[]): string {
  return addresses.map(({ interfaceName, address }) => `${interfaceName} (${address})`).join(', ') || 'none'
}

export function noSuchInterface(name: string, network: HostNetwork): InputError {
  return new InputError('no-such-interface', `this host has no network interface "${name}"`, {
    hint: `give --dhcp-interface one of: ${network.interfaceNames.join(', ')}`,
  })
}

/** The address that reaches the most leases, not counting the default route, which reaches anything. */
function facingLeases(leases: string[], addresses: LocalAddress[], routes: Route[]): LocalAddress | undefined {
  const specificRoutes = routes.filter(({ netmask }) => netmask !== ANY_ADDRESS)
  // A link that holds machines wins over any that only routes to some: broadcasts are heard nowhere else.
  for (const usableRoutes of [[], specificRoutes]) {
    const votes = new Map<LocalAddress, number>()
    for (const lease of leases) {
      const source = sourceFor(lease, addresses, usableRoutes)
      if (source) votes.set(source, (votes.get(source) ?? 0) + 1)
    }
    const [winner] = [...votes].sort((a, b) => b[1] - a[1])
    if (winner) return winner[0]
  }
  return undefined
}

export interface ServerAddressQuery {
  interfaceName?: string
  bindAddress: string
  /** The addresses of the registered machines. */
  leaseAddresses: string[]
}

function chooseAddress(query: ServerAddressQuery, network: HostNetwork): LocalAddress {
  const { interfaceName, bindAddress, leaseAddresses } = query
  if (interfaceName !== undefined && !network.interfaceNames.includes(interfaceName)) {
    throw noSuchInterface(interfaceName, network)
  }
  const addresses = network.addresses.filter((local) => !interfaceName || local.interfaceName === interfaceName)
  if (interfaceName && addresses.length === 0) {
    throw new OperatorError('interface-without-address', `interface ${interfaceName} is down or has no IPv4 address`, {
      hint: `run \`ip link set ${interfaceName} up\` and \`ip address add ADDRESS/PREFIX dev ${interfaceName}\``,
    })
  }

  if (bindAddress !== ANY_ADDRESS) {
    // Loopback answers for its whole subnet. The bind address may also sit on another link than DHCP does.
    const owner = network.addresses.find(({ address }) =>
      bindAddress.startsWith('127.') ? address.startsWith('127.') : address === bindAddress,
    )
    if (owner) return { ...owner, address: bindAddress, interfaceName: interfaceName ?? owner.interfaceName }
    throw new OperatorError('no-such-address', `this host has no address ${bindAddress}`, {
      hint: `give --bind-address 0.0.0.0, or the address of one of: ${listAddresses(network.addresses)}`,
    })
  }

  const external = addresses.filter(({ address }) => !address.startsWith('127.'))
  const defaultRoute = network.routes.find(({ netmask }) => netmask === ANY_ADDRESS)
  const candidates = external.length > 0 ? external : addresses
  const oneInterface = new Set(candidates.map((local) => local.interfaceName)).size === 1
  const chosen =
    facingLeases(leaseAddresses, addresses, network.routes) ??
    sourceOfRoute(defaultRoute, addresses) ??
    (oneInterface ? candidates[0] : undefined)
  if (chosen) return chosen
  throw new OperatorError('no-server-address', 'cannot tell which address machines should reach this host at', {
    hint: `choose with --dhcp-interface or --bind-address; the candidates are: ${listAddresses(external)}`,
  })
}

/**
 * The address that machines should use to reach us. In order: the bind address or the named interface, the interface
 * that faces the leases, the default route's, the only one there is (loopback, on a host with no other).
 */
export function findServerAddress(
  query: ServerAddressQuery,
  network: HostNetwork = readHostNetwork(),
): { address: string; interfaceName: string } {
  const { address, interfaceName } = chooseAddress(query, network)
  return { address, interfaceName }
}
