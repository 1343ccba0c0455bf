// What to say to one request from a registered NIC, and why. Touches no socket and keeps no state.
import { sameSubnet } from '../../common/ipv4.ts'
import type { Level, ServerEvent } from '../../common/report.ts'
import { addressInSubnetOf } from '../../net/interfaces.ts'
import type { DhcpDirectory, Ipv4Subnet, RegisteredNic } from '../contracts.ts'
import { describeArchitecture, identifyClient } from './boot-client.ts'
import type { Arrival } from './destination.ts'
import { addressOption, MESSAGE, messageType, NO_ADDRESS, OPTION, type Packet, subOptions } from './packet.ts'
import {
  type Boot,
  type Exchange,
  finishReply,
  leaseReply,
  MAX_BOOT_FILE_BYTES,
  nakReply,
  proxyReply,
} from './reply.ts'

/** For the log. */
export type Note = Pick<ServerEvent, 'type' | 'level' | 'message' | 'facts'>

/** Without `reply`, the note is the reason for silence. */
export interface Decision extends Note {
  reply?: Packet
  boot?: Boot
  /** Why a netbooting client is given its address but no boot file. */
  noBoot?: Note
  /** An address that another server gave to this NIC. */
  learned?: string
}

export interface Policy {
  mode: 'authoritative' | 'proxy'
  bootOffer: DhcpDirectory['bootOffer']
  /** Each has the subnets of one link, of which a relay names only one. */
  sharedNetworks?: Ipv4Subnet[][]
  /** Our address as a client near `peer` should know it. `peer` is absent when nothing places the client. */
  serverAddressFor(peer: string | undefined): string | undefined
  /** Whether the loader keeps coming back as an iPXE that cannot run our script. */
  isLooping(request: Packet): boolean
}

interface Situation extends Exchange {
  arrival: Arrival
  policy: Policy
  /** An address on the client's subnet, if the request was relayed. */
  relaySubnet: string | undefined
}

interface BootChoice {
  boot?: Boot
  noBoot?: Note
  /** Say nothing at all, so that the firmware asks again. */
  wait?: Note
}

const RELAY_OPTION = { linkSelection: 5, serverIdOverride: 11 } as const
const METHOD_NAMES = { pxe: 'PXE', http: 'HTTP boot', ipxe: 'iPXE' } as const

function note(type: string, level: Level, message: string): Note {
  return { type, level, message }
}

function ownAddress(request: Packet): string | undefined {
  return request.ciaddr === NO_ADDRESS ? undefined : request.ciaddr
}

/** Excludes 0.0.0.0/8, multicast and broadcast. */
function isUnicast(address: string): boolean {
  const firstOctet = parseInt(address, 10)
  return firstOctet > 0 && firstOctet < 224
}

function describeBoot({ client, file }: Boot): string {
  return `${file} (${client.firmware}, ${client.limitedIpxe ? 'limited iPXE' : METHOD_NAMES[client.method]})`
}

function chooseBoot({ request, nic, serverAddress, policy }: Situation): BootChoice {
  const client = identifyClient(request.options, request.mac)
  if (!client) return {}
  if ('unknownArchitectures' in client) {
    const values = client.unknownArchitectures.slice(0, 8).map(describeArchitecture).join(', ')
    return { noBoot: note('unknown-architecture', 'warn', `no loader suits client architecture ${values} (option 93)`) }
  }
  const offer = policy.bootOffer(nic, { firmware: client.firmware, method: client.method }, serverAddress)
  if (offer.kind === 'wait') return { wait: note(offer.type, 'info', offer.reason) }
  if (offer.kind === 'none') return { noBoot: note(offer.type, 'info', offer.reason) }
  if (Buffer.byteLength(offer.file) > MAX_BOOT_FILE_BYTES) {
    const message = `boot file ${offer.file} is over DHCP's ${MAX_BOOT_FILE_BYTES} bytes; shorten its path or URL`
    return { noBoot: note('boot-file-too-long', 'warn', message) }
  }
  if (client.limitedIpxe && policy.isLooping(request)) {
    const message = `${offer.file} keeps coming back as an iPXE without HTTP or Linux support; use a build with both`
    return { noBoot: note('ipxe-loop', 'warn', message) }
  }
  return { boot: { client, file: offer.file } }
}

function grantLease(situation: Situation, type: number, address: string): Decision {
  const { boot, noBoot, wait } = chooseBoot(situation)
  if (wait) return wait
  const reply = leaseReply(situation, type, address, boot)
  const facts = { bootMethod: boot?.client.method }
  const granted = boot ? `${address} and ${describeBoot(boot)}` : address
  if (type === MESSAGE.offer) {
    return { type: 'offer', level: 'info', message: `offered ${granted}`, facts, reply, boot, noBoot }
  }
  if (ownAddress(situation.request)) return { type: 'ack', level: 'debug', message: `renewed ${granted}`, reply }
  return { type: 'ack', level: 'info', message: `leased ${granted}`, facts, reply }
}

function refuse(situation: Situation, reason: string): Decision {
  return { type: 'nak', level: 'info', message: `refused: ${reason}`, reply: nakReply(situation, reason) }
}

/** Why `address` would not work where the request came from, if so. */
function wrongSubnet({ relaySubnet, arrival, nic, policy }: Situation, address: string): Note | undefined {
  const origins = relaySubnet ? [relaySubnet] : (arrival.link ?? []).map((local) => local.address)
  const holds = (subnets: Ipv4Subnet[], one: string): boolean =>
    subnets.some(({ ipv4, subnetMask }) => sameSubnet(one, ipv4, subnetMask))
  const isShared = (subnets: Ipv4Subnet[]): boolean =>
    holds(subnets, address) && origins.some((one) => holds(subnets, one))
  if (policy.sharedNetworks?.some(isShared)) return undefined
  let place: string
  if (relaySubnet) {
    if (sameSubnet(address, relaySubnet, nic.lease.subnetMask ?? NO_ADDRESS)) return undefined
    place = `the subnet of relay ${relaySubnet}`
  } else {
    const link = arrival.link ?? []
    if (addressInSubnetOf(address, link)) return undefined
    place = `the subnets of ${link.map((local) => `${local.interfaceName} (${local.address})`).join(', ')}`
  }
  const ifShared = 'or give serve-pxe a --shared-network if one link has both'
  return note(
    'wrong-subnet',
    'warn',
    `its address ${address} is outside ${place}; check its cabling and its --ip, ${ifShared}`,
  )
}

/** The four states that send a REQUEST, told apart as in RFC 2131 section 4.3.2. */
function answerRequest(situation: Situation, address: string): Decision {
  const { request, serverId, relaySubnet, arrival } = situation
  const chosenServer = addressOption(request.options, OPTION.serverId)
  const held = ownAddress(request)
  if (chosenServer && chosenServer !== serverId && !held) {
    const message = `took the offer of DHCP server ${chosenServer}; exclude it there, or use --dhcp-mode proxy`
    return note('other-server', 'warn', message)
  }
  const wanted = held ?? addressOption(request.options, OPTION.requestedAddress)
  if (!wanted) return note('malformed', 'warn', 'ignored a REQUEST that names no address')

  // RENEWING is unicast and bypasses the relay, so it may come from any subnet.
  const fromAfar = held && !relaySubnet && !addressInSubnetOf(held, arrival.link ?? [])
  const misplaced = fromAfar ? undefined : wrongSubnet(situation, address)
  if (misplaced) {
    // Any other address may be a good lease from the server of that network, and is not ours to refuse.
    return wanted === address || chosenServer ? refuse(situation, `${wanted} is on another network`) : misplaced
  }
  if (wanted !== address) return refuse(situation, `asked for ${wanted}, but its address is ${address}`)
  return grantLease(situation, MESSAGE.ack, address)
}

function answerInform(situation: Situation, address: string): Decision {
  const held = ownAddress(situation.request)
  if (!held) return note('malformed', 'warn', 'ignored an INFORM that names no address')
  if (!sameSubnet(held, address, situation.nic.lease.subnetMask ?? NO_ADDRESS)) {
    return note('wrong-subnet', 'warn', `asked for settings from ${held}, outside the subnet of its address ${address}`)
  }
  const reply = leaseReply(situation, MESSAGE.ack, undefined, chooseBoot(situation).boot)
  return { type: 'inform', level: 'debug', message: `sent settings to ${held}`, reply }
}

function answerAsOwner(situation: Situation, address: string): Decision {
  const { request, serverId } = situation
  const type = messageType(request)
  if (type === MESSAGE.discover) return wrongSubnet(situation, address) ?? grantLease(situation, MESSAGE.offer, address)
  if (type === MESSAGE.request) return answerRequest(situation, address)
  if (type === MESSAGE.inform) return answerInform(situation, address)
  const addressee = addressOption(request.options, OPTION.serverId) ?? serverId
  if (addressee !== serverId) return note('other-server', 'debug', `gave an address back to DHCP server ${addressee}`)
  if (type === MESSAGE.release) return note('release', 'info', `released ${address}, which stays reserved`)
  return note('decline', 'warn', `declined ${address}, which another device uses; find that device or change --ip`)
}

function offerBootOnly(situation: Situation, type: number): Decision {
  const { boot, noBoot, wait } = chooseBoot(situation)
  if (!boot) return wait ?? noBoot ?? note('not-netboot', 'debug', 'is not netbooting; left to the other DHCP server')
  const reply = proxyReply(situation, type, boot)
  const facts = { bootMethod: boot.client.method }
  return type === MESSAGE.offer
    ? { type: 'proxy-offer', level: 'info', message: `offered ${describeBoot(boot)} as a proxy`, facts, reply, boot }
    : { type: 'proxy-ack', level: 'info', message: `confirmed ${describeBoot(boot)} as a proxy`, facts, reply }
}

function answerAsProxy(situation: Situation): Decision {
  const { request } = situation
  const type = messageType(request)
  if (type === MESSAGE.discover) return offerBootOnly(situation, MESSAGE.offer)
  if (type === MESSAGE.release || type === MESSAGE.decline) {
    return note('other-server', 'debug', 'gave an address back to the other DHCP server')
  }
  const learned = ownAddress(request) ?? addressOption(request.options, OPTION.requestedAddress)
  if (!learned || !isUnicast(learned)) return note('malformed', 'warn', 'ignored a request without a usable address')
  return { type: 'other-server', level: 'debug', message: `has ${learned} from another DHCP server`, learned }
}

function answerOnProxyPort(situation: Situation, ourLease: string | undefined): Decision {
  const { request, arrival } = situation
  const type = messageType(request)
  if (type !== MESSAGE.request && type !== MESSAGE.inform) {
    return note('unsupported', 'debug', `ignored message type ${type} on the proxy port`)
  }
  // The source address, rather than what the packet claims, is what its file requests will come from.
  const learned = !ourLease && isUnicast(arrival.sender.address) ? arrival.sender.address : undefined
  return { ...offerBootOnly(situation, MESSAGE.ack), learned }
}

const CLIENT_MESSAGES = new Set<number | undefined>([
  MESSAGE.discover,
  MESSAGE.request,
  MESSAGE.decline,
  MESSAGE.release,
  MESSAGE.inform,
])

function answer(request: Packet, nic: RegisteredNic, arrival: Arrival, policy: Policy): Decision {
  const type = messageType(request)
  if (!CLIENT_MESSAGES.has(type)) {
    return note('unsupported', 'info', `ignored ${type === undefined ? 'plain BOOTP' : `message type ${type}`}`)
  }
  const relay = request.giaddr === NO_ADDRESS ? undefined : request.giaddr
  const held = ownAddress(request)
  if ((relay && !isUnicast(relay)) || (held && !isUnicast(held))) {
    return note('malformed', 'warn', 'ignored a request whose relay or client address is not a unicast address')
  }
  const onProxyPort = arrival.listener === 'proxy'
  if (!arrival.link && !relay && !onProxyPort && (!held || type === MESSAGE.discover)) {
    return note(
      'not-relayed',
      'warn',
      'asked by broadcast, but only relays are served; name its link: --dhcp-interface',
    )
  }

  const relayOption = relay ? request.options.get(OPTION.relayAgent) : undefined
  const fromRelay = relayOption && subOptions(relayOption)
  const sender = isUnicast(arrival.sender.address) ? arrival.sender.address : undefined
  const serverAddress = policy.serverAddressFor(relay ?? (onProxyPort ? sender : undefined) ?? held ?? nic.lease.ipv4)
  if (!serverAddress) return note('no-server-address', 'warn', 'this host has no address that reaches the client')
  const serverId = (fromRelay && addressOption(fromRelay, RELAY_OPTION.serverIdOverride)) ?? serverAddress
  const relaySubnet = (fromRelay && addressOption(fromRelay, RELAY_OPTION.linkSelection)) ?? relay
  const situation: Situation = { request, nic, arrival, policy, serverAddress, serverId, relaySubnet }

  const ourLease = policy.mode === 'authoritative' ? nic.lease.ipv4 : undefined
  if (onProxyPort) return answerOnProxyPort(situation, ourLease)
  // A proxy is asked on port 4011 at its server id, so a relay's override does not apply.
  return ourLease ? answerAsOwner(situation, ourLease) : answerAsProxy({ ...situation, serverId: serverAddress })
}

export function decide(request: Packet, nic: RegisteredNic, arrival: Arrival, policy: Policy): Decision {
  const decision = answer(request, nic, arrival, policy)
  const tooLarge = decision.reply && finishReply(decision.reply, request)
  return tooLarge ? note('reply-too-large', 'warn', tooLarge) : decision
}
