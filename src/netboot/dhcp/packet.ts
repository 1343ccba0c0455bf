// The DHCP wire format: RFC 2131 section 2, with option overload (RFC 2132) and split options (RFC 3396).
import { ipv4ToNumber, numberToIpv4 } from '../../common/ipv4.ts'

export const OP = { request: 1, reply: 2 } as const
export const MESSAGE = { discover: 1, offer: 2, request: 3, decline: 4, ack: 5, nak: 6, release: 7, inform: 8 } as const
export const OPTION = {
  subnetMask: 1,
  router: 3,
  dns: 6,
  hostname: 12,
  vendorSpecific: 43,
  requestedAddress: 50,
  leaseTime: 51,
  overload: 52,
  messageType: 53,
  serverId: 54,
  message: 56,
  maxMessageSize: 57,
  vendorClass: 60,
  clientId: 61,
  bootFile: 67,
  userClass: 77,
  relayAgent: 82,
  architecture: 93,
  uuid: 97,
  ipxe: 175,
} as const

export const BROADCAST_FLAG = 0x8000
export const NO_ADDRESS = '0.0.0.0'
/** The header's `file` field, less its closing NUL. */
export const MAX_FILE_BYTES = 127
export const MAX_OPTION_BYTES = 255

/** By code, in wire order. */
export type Options = Map<number, Buffer>

/** Field names are the RFC's, except `mac` for `chaddr`. */
export interface Packet {
  op: number
  xid: number
  flags: number
  ciaddr: string
  yiaddr: string
  siaddr: string
  giaddr: string
  mac: string
  file: string
  options: Options
}

export interface Malformed {
  problem: string
  mac?: string
}

const AT = { xid: 4, flags: 10, ciaddr: 12, yiaddr: 16, siaddr: 20, giaddr: 24, mac: 28, sname: 44, file: 108 } as const
const COOKIE_AT = 236
const OPTIONS_AT = 240
const COOKIE = 0x63825363
const ETHERNET = 1
const MAC_BYTES = 6
const PAD = 0
const END = 255
const OVERLOADS = { file: 1, sname: 2 } as const
/** Relays drop anything shorter than a BOOTP message (RFC 1542 section 2.1). */
const MIN_PACKET_BYTES = 300
/** Options that the server acts on, and would misread at any other length. */
const FIXED_LENGTHS = [
  [OPTION.messageType, 1],
  [OPTION.requestedAddress, 4],
  [OPTION.serverId, 4],
] as const
const HEX_DIGITS = Buffer.from('0123456789abcdef')
const macText = Buffer.from('00:00:00:00:00:00')

/** Adds the options in `bytes` to `options`, joining split ones. Returns what is wrong, if anything. */
function readOptions(bytes: Buffer, start: number, end: number, options: Options): string | undefined {
  for (let at = start; at < end;) {
    const code = bytes[at++] ?? END
    if (code === END) break
    if (code === PAD) continue
    if (at === end) return `option ${code} has no length`
    const length = bytes[at++] ?? 0
    if (at + length > end) return `option ${code} claims ${length} bytes, but ${end - at} remain`
    const part = bytes.subarray(at, (at += length))
    const earlier = options.get(code)
    options.set(code, earlier ? Buffer.concat([earlier, part]) : part)
  }
  return undefined
}

/** The options inside an option such as 82 or 175, as far as they can be read. */
export function subOptions(value: Buffer): Options {
  const options: Options = new Map()
  readOptions(value, 0, value.length, options)
  return options
}

/** In one piece, since a joined string is slow to look up. */
function readMac(bytes: Buffer): string {
  for (let index = 0; index < MAC_BYTES; index++) {
    const byte = bytes[AT.mac + index] ?? 0
    macText[3 * index] = HEX_DIGITS[byte >> 4] ?? 0
    macText[3 * index + 1] = HEX_DIGITS[byte & 15] ?? 0
  }
  return macText.toString('latin1')
}

function writeMac(bytes: Buffer, mac: string): void {
  // The letters have bit 6 set, and their low four bits count from 1.
  const digit = (at: number): number => (mac.charCodeAt(at) & 15) + (mac.charCodeAt(at) >> 6) * 9
  for (let index = 0; index < MAC_BYTES; index++) bytes[AT.mac + index] = 16 * digit(3 * index) + digit(3 * index + 1)
}

function writeAddress(bytes: Buffer, address: string, at: number): void {
  if (address !== NO_ADDRESS) bytes.writeUInt32BE(ipv4ToNumber(address), at)
}

/** Never throws. Option values share memory with `bytes`. */
export function decodePacket(bytes: Buffer): Packet | Malformed {
  if (bytes.length < OPTIONS_AT) return { problem: `${bytes.length} bytes are too few for a DHCP header` }
  if (bytes.readUInt32BE(COOKIE_AT) !== COOKIE) return { problem: 'the DHCP magic cookie is missing' }
  if (bytes[1] !== ETHERNET || bytes[2] !== MAC_BYTES) {
    return { problem: `hardware type ${bytes[1]} with ${bytes[2]}-byte addresses is not Ethernet` }
  }
  const mac = readMac(bytes)
  const options: Options = new Map()
  let problem = readOptions(bytes, OPTIONS_AT, bytes.length, options)
  const overload = options.get(OPTION.overload)?.[0] ?? 0
  if (overload & OVERLOADS.file) problem ??= readOptions(bytes, AT.file, COOKIE_AT, options)
  if (overload & OVERLOADS.sname) problem ??= readOptions(bytes, AT.sname, AT.file, options)
  options.delete(OPTION.overload)
  for (const [code, expected] of FIXED_LENGTHS) {
    const length = options.get(code)?.length ?? expected
    if (length !== expected) problem ??= `option ${code} has ${length} bytes instead of ${expected}`
  }
  if (problem) return { problem, mac }

  const hasFile = bytes[AT.file] !== 0 && !(overload & OVERLOADS.file)
  return {
    op: bytes.readUInt8(0),
    xid: bytes.readUInt32BE(AT.xid),
    flags: bytes.readUInt16BE(AT.flags),
    ciaddr: numberToIpv4(bytes.readUInt32BE(AT.ciaddr)),
    yiaddr: numberToIpv4(bytes.readUInt32BE(AT.yiaddr)),
    siaddr: numberToIpv4(bytes.readUInt32BE(AT.siaddr)),
    giaddr: numberToIpv4(bytes.readUInt32BE(AT.giaddr)),
    mac,
    file: hasFile ? (bytes.toString('utf8', AT.file, COOKIE_AT).split('\0')[0] ?? '') : '',
    options,
  }
}

/** What an option takes on the wire, with the code and length of each part. */
export function optionSize(value: Buffer): number {
  return value.length + 2 * Math.max(1, Math.ceil(value.length / MAX_OPTION_BYTES))
}

/** The size of a packet with these options, before padding. */
export function packetSize(options: Options): number {
  let size = OPTIONS_AT + 1
  for (const value of options.values()) size += optionSize(value)
  return size
}

/** `file` must be within MAX_FILE_BYTES. */
export function encodePacket(packet: Packet): Buffer {
  // From the shared pool, which is much cheaper than a zeroed allocation for each packet.
  const bytes = Buffer.allocUnsafe(Math.max(MIN_PACKET_BYTES, packetSize(packet.options))).fill(0)
  bytes[0] = packet.op
  bytes[1] = ETHERNET
  bytes[2] = MAC_BYTES
  bytes.writeUInt32BE(packet.xid, AT.xid)
  bytes.writeUInt16BE(packet.flags, AT.flags)
  writeAddress(bytes, packet.ciaddr, AT.ciaddr)
  writeAddress(bytes, packet.yiaddr, AT.yiaddr)
  writeAddress(bytes, packet.siaddr, AT.siaddr)
  writeAddress(bytes, packet.giaddr, AT.giaddr)
  writeMac(bytes, packet.mac)
  if (packet.file) bytes.write(packet.file, AT.file, MAX_FILE_BYTES)
  bytes.writeUInt32BE(COOKIE, COOKIE_AT)
  let at = OPTIONS_AT
  for (const [code, value] of packet.options) {
    let written = 0
    do {
      const end = Math.min(value.length, written + MAX_OPTION_BYTES)
      bytes[at++] = code
      bytes[at++] = end - written
      // For a few bytes, quicker than a copy.
      while (written < end) bytes[at++] = value[written++] ?? 0
    } while (written < value.length)
  }
  bytes[at] = END
  return bytes
}

export function messageType(packet: Packet): number | undefined {
  return packet.options.get(OPTION.messageType)?.[0]
}

/** Undefined unless the option holds exactly one address other than 0.0.0.0. */
export function addressOption(options: Options, code: number): string | undefined {
  const value = options.get(code)
  const address = value?.length === 4 ? value.readUInt32BE() : 0
  return address === 0 ? undefined : numberToIpv4(address)
}

export function addressBytes(...addresses: string[]): Buffer {
  const bytes = Buffer.allocUnsafe(4 * addresses.length)
  addresses.forEach((address, index) => bytes.writeUInt32BE(ipv4ToNumber(address), 4 * index))
  return bytes
}
