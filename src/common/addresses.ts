// IPv4 and IPv6 alike.
import { BlockList, isIP, isIPv6, SocketAddress } from 'node:net'

export type Family = 'ipv4' | 'ipv6'

/** Of an address, or of one with a prefix length. */
export function familyOf(address: string): Family {
  return address.includes(':') ? 'ipv6' : 'ipv4'
}

/** An IPv6 address has many spellings. Any other text stays as it is. */
export function canonicalAddress(address: string): string {
  return isIPv6(address) && !address.includes('%') ? new SocketAddress({ address, family: 'ipv6' }).address : address
}

export function withoutPrefix(cidr: string): string {
  return cidr.replace(/\/.*/, '')
}

export function parseCidr(text: string): { address: string; prefix: number } | undefined {
  const [, address = '', digits] = /^([\da-f:.]+)\/(0|[1-9]\d{0,2})$/i.exec(text) ?? []
  const isValid = isIP(address) !== 0 && Number(digits) <= (isIPv6(address) ? 128 : 32)
  return isValid ? { address, prefix: Number(digits) } : undefined
}

/** A bare address holds only itself. */
export function cidrHolds(cidr: string, address: string): boolean {
  const [subnet, family] = [parseCidr(cidr), familyOf(address)]
  if (!subnet || familyOf(cidr) !== family) return cidr === address
  const list = new BlockList()
  list.addSubnet(subnet.address, subnet.prefix, family)
  return list.check(address, family)
}
