// Tables with a row for each interface, as NetBox exports them, rather than for each machine.
import { MAX_LEASES } from '../../api/machine-schema.ts'
import { quoted } from '../../api/names.ts'
import { withoutPrefix } from '../../common/addresses.ts'
import { someOf } from '../../common/some-of.ts'
import { BMC } from './columns.ts'
import type { Entry, EntrySettings, Inventory } from './entry.ts'

const BMC_NAME = new RegExp(`^(?:${BMC}|irmc)(?![a-z])`, 'i')
const NIC_NAME = /^(?:(?:eth|em|bond|nic|lom|mgmt|ib)\s?\d+|en[opsx]\d\w*|[a-z]*ethernet\s?\d.*|[a-z]+-?\d+\/\d.*)$/i
const NO_CABLE = /virtual|bridge|\blag\b|802\.11|infiniband|\bgfc\b/i

export interface Interface {
  /** Its row, read as if it were a machine named after its device. */
  entry: Entry
  name: string
  /** The cell in the column with such a heading. */
  cell: (heading: RegExp) => string
}

export function isInterfaceName(text: string): boolean {
  return text.length < 100 && (NIC_NAME.test(text) || BMC_NAME.test(text))
}

function kindOf({ name, cell, entry }: Interface): 'bmc' | 'nic' | 'other' {
  if (/^(?:false|no|0)$/i.test(cell(/^enabled$/))) return 'other'
  if (BMC_NAME.test(name) || /^(?:true|yes|1)$/i.test(cell(/^(?:management|mgmt)only$/))) return 'bmc'
  return NO_CABLE.test(cell(/^type$/)) || (!entry.settings.mac?.length && entry.faults.length === 0) ? 'other' : 'nic'
}

function machineOf(all: Interface[], notes: string[]): Entry | undefined {
  const of = (kind: string): Interface[] => all.filter((one) => kindOf(one) === kind)
  const [nics, bmcs] = [of('nic'), of('bmc')]
  const [first] = nics
  if (!first) return undefined
  const twice = nics.find(({ name }, at) => name && nics.findIndex((other) => other.name === name) < at)
  if (twice) {
    const fault = `${quoted(first.entry.name)} has two interfaces ${quoted(twice.name)}; give each device its own name`
    return { ...twice.entry, faults: [fault] }
  }
  const settings: EntrySettings = {}
  for (const { entry } of nics.toReversed())
    for (const [key, value] of Object.entries(entry.settings)) if (value) Reflect.set(settings, key, value)
  const [mac, ip, perNic]: [string[], string[], EntrySettings['perNic']] = [[], [], []]
  const used = new Set<string>()
  for (const { entry, cell } of nics) {
    const { mac: [own] = [], ip: addresses = [], gateway, dns } = entry.settings
    // Firmware knows no bonds, so the first member netboots with its bond's address.
    const lag = cell(/^(?:parent)?lag$/)
    const ofLag = lag ? (all.find(({ name }) => name === lag)?.entry.settings.ip ?? []) : []
    const address = addresses[0] ?? ofLag.find((one) => one === ofLag[0] && !used.has(one))
    if (address) used.add((ip[mac.length] = address))
    perNic[mac.length] = { gateway: gateway?.[0], dns }
    if (own) mac.push(own)
  }
  const addressed = bmcs.filter(({ entry }) => entry.settings.ip?.[0])
  const bmc = (addressed.find(({ name }) => BMC_NAME.test(name)) ?? addressed[0])?.entry.settings
  if (bmc?.ip?.[0]) {
    used.add(bmc.ip[0])
    settings.bmc ??= withoutPrefix(bmc.ip[0])
    settings['bmc-username'] ??= bmc['bmc-username']
    settings.bmcPassword ??= bmc.bmcPassword
  }
  for (const { entry } of all) {
    const left = entry.settings.ip?.filter((address) => !used.has(address)) ?? []
    if (left.length > 0) notes.push(`${entry.place}: left out ${someOf(left)}, as a NIC netboots with one address`)
  }
  Object.assign(settings, { mac, ip, perNic, gateway: undefined, dns: undefined })
  return { ...first.entry, settings }
}

/** A machine for each device that has a NIC. A row with a fault is kept as it is, to be listed under its own line. */
export function joinInterfaces(source: string, interfaces: Interface[]): Inventory {
  const devices = new Map<string, Interface[]>()
  const [entries, notes, without]: [Entry[], string[], string[]] = [[], [], []]
  for (const one of interfaces) {
    const name = one.entry.name?.toLowerCase() ?? ''
    if (one.entry.faults.length > 0 && kindOf(one) !== 'other') entries.push(one.entry)
    else if (!devices.get(name)?.push(one)) devices.set(name, [one])
  }
  for (const [name, all] of devices) {
    const [nics, place] = [all.filter((one) => kindOf(one) === 'nic').length, all[0]?.entry.place ?? source]
    const machine =
      nics > MAX_LEASES
        ? { place, settings: {}, faults: [`device ${quoted(name)} has more than ${MAX_LEASES} NICs`] }
        : machineOf(all, notes)
    if (machine) entries.push(machine)
    else without.push(quoted(name))
  }
  if (without.length > 0) notes.push(`${source}: skipped ${someOf(without)}, as no NIC of theirs has a MAC`)
  return { entries, notes }
}
