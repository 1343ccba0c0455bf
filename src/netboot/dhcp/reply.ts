// The content of each kind of reply. Whether to send one is decided in decide.ts, and where to in destination.ts.
import type { RegisteredNic } from '../contracts.ts'
import type { Netbooter } from './boot-client.ts'
import {
  addressBytes,
  BROADCAST_FLAG,
  MAX_FILE_BYTES,
  MAX_OPTION_BYTES,
  MESSAGE,
  NO_ADDRESS,
  OP,
  OPTION,
  type Options,
  optionSize,
  type Packet,
  packetSize,
} from './packet.ts'

export interface Boot {
  client: Netbooter
  file: string
}

/** A request that is being answered. */
export interface Exchange {
  request: Packet
  nic: RegisteredNic
  /** Where the client fetches its files. */
  serverAddress: string
  /** Where the client sends its renewals: our address, unless a relay asks for its own (RFC 5107). */
  serverId: string
}

/** One option with its closing NUL. Firmware does not join split options. */
export const MAX_BOOT_FILE_BYTES = MAX_OPTION_BYTES - 1
const LEASE_SECONDS = 86_400
const LEASE_TIME = Buffer.alloc(4)
LEASE_TIME.writeUInt32BE(LEASE_SECONDS)
/** PXE discovery control (6) = 8: load the named file without looking for a boot server. */
const SKIP_DISCOVERY = Buffer.from([6, 1, 8, 255])
const MESSAGE_TYPES = Array.from({ length: MESSAGE.inform }, (_, type) => Buffer.of(type))
const UUID_OPTION_BYTES = 17
const DATAGRAM_BYTES = { least: 576, most: 1500, headers: 28 } as const

function startReply({ request, serverId }: Exchange, type: number): Packet {
  const options: Options = new Map()
  options.set(OPTION.messageType, MESSAGE_TYPES[type] ?? Buffer.of(type)).set(OPTION.serverId, addressBytes(serverId))
  const clientId = request.options.get(OPTION.clientId)
  if (clientId) options.set(OPTION.clientId, clientId)
  const uuid = request.options.get(OPTION.uuid)
  if (uuid?.length === UUID_OPTION_BYTES && type !== MESSAGE.nak) options.set(OPTION.uuid, uuid)
  const { xid, flags, giaddr, mac } = request
  const ciaddr = type === MESSAGE.ack ? request.ciaddr : NO_ADDRESS
  return { op: OP.reply, xid, flags, ciaddr, yiaddr: NO_ADDRESS, siaddr: NO_ADDRESS, giaddr, mac, file: '', options }
}

function addBootFile(reply: Packet, { serverAddress }: Exchange, { file }: Boot): void {
  reply.siaddr = serverAddress
  // Old ROMs overlook option 67, and some firmware reads it up to a NUL whatever its length says.
  if (Buffer.byteLength(file) <= MAX_FILE_BYTES) reply.file = file
  else reply.options.set(OPTION.bootFile, Buffer.from(`${file}\0`))
}

/** An OFFER or ACK with the NIC's settings. `address` is absent in the answer to an INFORM, which leases nothing. */
export function leaseReply(exchange: Exchange, type: number, address: string | undefined, boot?: Boot): Packet {
  const { machine, lease } = exchange.nic
  const reply = startReply(exchange, type)
  if (address) {
    reply.yiaddr = address
    reply.options.set(OPTION.leaseTime, LEASE_TIME)
  }
  if (lease.subnetMask) reply.options.set(OPTION.subnetMask, addressBytes(lease.subnetMask))
  if (lease.gateway) reply.options.set(OPTION.router, addressBytes(lease.gateway))
  if (lease.dns?.length) reply.options.set(OPTION.dns, addressBytes(...lease.dns))
  reply.options.set(OPTION.hostname, Buffer.from(machine.metadata.name))
  if (boot) addBootFile(reply, exchange, boot)
  // HTTP boot insists on its class. `PXEClient` is left out, since it would send UEFI on to port 4011.
  if (boot?.client.vendorClass === 'HTTPClient') reply.options.set(OPTION.vendorClass, Buffer.from('HTTPClient'))
  return reply
}

/** A boot file without an address: an OFFER on the DHCP port, an ACK on port 4011. */
export function proxyReply(exchange: Exchange, type: number, boot: Boot): Packet {
  const reply = startReply(exchange, type)
  addBootFile(reply, exchange, boot)
  reply.options.set(OPTION.vendorClass, Buffer.from(boot.client.vendorClass))
  // Some UEFI drops an offer that skips discovery; left alone, it asks again on port 4011.
  if (type === MESSAGE.offer && boot.client.firmware === 'bios') {
    reply.options.set(OPTION.vendorSpecific, SKIP_DISCOVERY)
  }
  return reply
}

export function nakReply(exchange: Exchange, reason: string): Packet {
  const reply = startReply(exchange, MESSAGE.nak)
  reply.options.set(OPTION.message, Buffer.from(reason))
  // The client's address is no good here, so a relay must broadcast (RFC 2131 section 4.3.2).
  if (reply.giaddr !== NO_ADDRESS) reply.flags |= BROADCAST_FLAG
  return reply
}

function payloadLimit(request: Packet): number {
  const stated = request.options.get(OPTION.maxMessageSize)
  const datagram = stated?.length === 2 ? stated.readUInt16BE() : 0
  return Math.min(Math.max(datagram, DATAGRAM_BYTES.least), DATAGRAM_BYTES.most) - DATAGRAM_BYTES.headers
}

/**
 * Sheds what a client can do without until the reply is of a size that it accepts, then adds the relay's option.
 * Returns what is wrong if it cannot fit.
 */
export function finishReply({ options }: Packet, request: Packet): string | undefined {
  const relayOption = request.options.get(OPTION.relayAgent)
  // The relay removes its option again, so that counts against the link's limit but not against the client's.
  const linkLimit = DATAGRAM_BYTES.most - DATAGRAM_BYTES.headers - (relayOption ? optionSize(relayOption) : 0)
  const limit = Math.min(payloadLimit(request), linkLimit)
  if (packetSize(options) > limit) {
    options.delete(OPTION.hostname)
    options.delete(OPTION.message)
    for (let dns = options.get(OPTION.dns); dns && dns.length > 4 && packetSize(options) > limit;) {
      options.set(OPTION.dns, (dns = dns.subarray(0, -4)))
    }
    const size = packetSize(options)
    if (size > limit) return `the reply needs ${size} bytes, but only ${Math.max(limit, 0)} can reach the client`
  }
  if (relayOption) options.set(OPTION.relayAgent, relayOption)
  return undefined
}
