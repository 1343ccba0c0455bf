import { isIPv4 } from 'node:net'
import { ipv4ToNumber } from '../../common/ipv4.ts'

/** What a DHCP configuration declares for each subnet, found without a search through them all for every host. */
export class Subnets<T> {
  /** By mask, and then by network. */
  readonly #declared = new Map<number, Map<number, T[]>>()

  add(address: string, mask: string, value: T): void {
    const bits = ipv4ToNumber(mask)
    const [networks, network] = [this.#declared.get(bits) ?? new Map<number, T[]>(), ipv4ToNumber(address) & bits]
    if (!networks.get(network)?.push(value)) networks.set(network, [value])
    this.#declared.set(bits, networks)
  }

  /** Those of the smallest subnet that holds the address, in the order that they were added. */
  holding(address: string): T[] {
    const masks = isIPv4(address) ? [...this.#declared.keys()].sort((one, other) => other - one) : []
    return masks.map((bits) => this.#declared.get(bits)?.get(ipv4ToNumber(address) & bits)).find(Boolean) ?? []
  }
}
