import { BlockList, isIP } from 'node:net'
import { ipv4ToNumber, numberToIpv4 } from '../common/ipv4.ts'

export interface Subnet {
  address: string
  prefix: number
  family: 'ipv4' | 'ipv6'
}

/** A CIDR, or an IPv4 and an IPv6 one with a comma between. Empty if the text is neither. */
export function parseSubnets(text: string): Subnet[] {
  const parts = text.split(',')
  const subnets = parts.flatMap((part): Subnet[] => {
    const [, address = '', digits] = /^([\da-f:.]+)\/([1-9]\d{0,2})$/i.exec(part) ?? []
    const [version, prefix] = [isIP(address), Number(digits)]
    const isWhole = version === 6 ? prefix <= 124 : prefix <= 28 && ipv4ToNumber(address) % 2 ** (32 - prefix) === 0
    return version !== 0 && isWhole ? [{ address, prefix, family: version === 4 ? 'ipv4' : 'ipv6' }] : []
  })
  const families = subnets.map(({ family }) => family).join()
  return subnets.length === parts.length && ['ipv4', 'ipv4,ipv6'].includes(families) ? subnets : []
}

export function subnetsHold(text: string, address: string): boolean {
  const list = new BlockList()
  for (const { address: network, prefix, family } of parseSubnets(text)) list.addSubnet(network, prefix, family)
  return list.check(address, isIP(address) === 6 ? 'ipv6' : 'ipv4')
}

export function subnetsOverlap(one: string, other: string): boolean {
  const within = (inner: string, outer: string): boolean =>
    parseSubnets(inner).some(({ address }) => subnetsHold(outer, address))
  return within(one, other) || within(other, one)
}

/** The tenth address, as kubeadm chooses it. */
export function dnsAddressIn(serviceSubnet: string): string {
  return numberToIpv4(ipv4ToNumber(parseSubnets(serviceSubnet)[0]?.address ?? '') + 10)
}
