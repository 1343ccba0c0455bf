// dnsmasq's dhcp-host lines, with the netmask, router and DNS servers that the same file gives them.
import { isIPv4 } from 'node:net'
import { normalizeMac, quoted } from '../../api/names.ts'
import { maskToPrefix, sameSubnet } from '../../common/ipv4.ts'
import type { Entry, Inventory } from './entry.ts'

interface Directive {
  line: number
  key: string
  values: string[]
}

/** Tags, client ids, IPv6 addresses and lease times. */
const NOT_OURS = /^(?:set:|net:|tag:|id:|\[)|^(?:\d+[smhdw]?|infinite)$/i

export const DNSMASQ_HOST = /^[ \t]*(?:--)?dhcp-host\s*=/m

function directivesIn(text: string): Directive[] {
  return text.split('\n').flatMap((whole, index) => {
    const [, key, rest = ''] = /^\s*(?:--)?([\w-]+)\s*=(.*)$/.exec(whole.replace(/(?:^|\s)#.*/, '')) ?? []
    const values = rest.split(',').map((value) => value.trim().replaceAll('"', ''))
    return key ? { line: index + 1, key, values: values.filter(Boolean) } : []
  })
}

/** The addresses of each line that sets that option. 0.0.0.0 stands for the dnsmasq host, which is going away. */
function optionValues(directives: Directive[], names: string[]): { isTagged: boolean; addresses: string[] }[] {
  return directives.flatMap(({ key, values }) => {
    const at = values.findIndex((value) => names.includes(value))
    if (!key.startsWith('dhcp-option') || at < 0 || isIPv4(values[at - 1] ?? '')) return []
    return { isTagged: at > 0, addresses: values.slice(at + 1).filter((one) => isIPv4(one) && one !== '0.0.0.0') }
  })
}

export function readDnsmasq(source: string, text: string): Inventory {
  const directives = directivesIn(text)
  const ranges = directives.flatMap(({ key, values }) => {
    const [first, ...others] = key === 'dhcp-range' ? values.filter((value) => isIPv4(value)) : []
    const mask = others.find((one) => one.startsWith('255.') && maskToPrefix(one))
    return first && mask ? { first, mask } : []
  })
  const routers = optionValues(directives, ['3', 'option:router']).flatMap(({ addresses }) => addresses)
  const servers = optionValues(directives, ['6', 'option:dns-server'])
  const dns = servers.findLast(({ isTagged, addresses }) => !isTagged && addresses.length > 0)?.addresses
  const notes = servers.some(({ isTagged }) => isTagged)
    ? [`${source}: DNS servers that depend on a tag are not read; give --dns`]
    : []

  const entries = directives.flatMap(({ line, key, values }): Entry | [] => {
    const place = `${source}:${line}`
    if (key !== 'dhcp-host') return []
    if (values.includes('ignore')) {
      notes.push(`${place}: skipped, as dnsmasq ignores it`)
      return []
    }
    const fields = values.filter((value) => !NOT_OURS.test(value))
    const mac = fields
      .filter((value) => value.includes(':') || /^(?:\w\w-){5}\w\w$/.test(value))
      .map((value) => value.replace(/^0?1-(?=.*:)/, ''))
    const [address, ...moreAddresses] = fields.filter((value) => /^[\d.]+$/.test(value))
    const [name, ...moreNames] = fields.filter((value) => !/:|^[\d.]+$|^(?:\w\w-){5}\w\w$/.test(value))
    const faults = [
      ...(mac.length === 0 ? ['it has no MAC address, and metalman knows machines by no other'] : []),
      ...mac.filter((one) => !normalizeMac(one)).map((one) => `${quoted(one)} is not one MAC address`),
      ...[...moreAddresses, ...moreNames].map((one) => `${quoted(one)} is a second address or name`),
    ]
    if (!address) return { place, name, faults, settings: { mac } }
    const mask = ranges.find((range) => sameSubnet(address, range.first, range.mask))?.mask
    return {
      place,
      name,
      faults,
      settings: { mac, ip: [mask ? `${address}/${mask}` : address], dns, nearbyGateways: routers },
    }
  })
  return { entries, notes }
}
