// Makes machines of the BMCs that a scan has found. Those that are registered already stay as they are.
import { bootAddressesOf, macsOf } from '../../api/machine.ts'
import { type Machine, MAX_LEASES } from '../../api/machine-schema.ts'
import { isName, quoted } from '../../api/names.ts'
import { InputError } from '../../common/errors.ts'
import type { AddressRange } from '../../netboot/discovery/range.ts'
import type { Entry } from '../import/entry.ts'
import { likelyBootOrder } from '../mac-auto.ts'
import type { MachineSettings } from '../settings.ts'
import type { FoundBmc } from './scan.ts'

export interface Registration {
  /** With `{n}`, `{nn}` and so on for the lowest free number, or `{serial}`. */
  pattern: string
  addresses?: AddressRange
  settings: MachineSettings
  /** The password that the profile gives, which a machine then need not have itself. */
  sharedPassword?: string
  warn: (message: string) => void
}

const PLACEHOLDER = /\{(n{1,6}|serial)\}/g

export function checkPattern(pattern: string): void {
  const sample = pattern.replace(PLACEHOLDER, '1')
  if (sample !== pattern && isName(sample)) return
  throw new InputError('bad-flag', `--name: ${quoted(pattern)} is not a pattern of names`, {
    hint: 'write it as web-{n}, web-{nnn} or web-{serial}, in lower case',
  })
}

/** Undefined if the pattern needs a serial that it lacks, or that another machine is named after. */
function freeName(pattern: string, serial: string | undefined, taken: Set<string>): string | undefined {
  const word = serial
    ?.toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .replace(/^-|-$/g, '')
  if (!word && pattern.includes('{serial}')) return undefined
  for (let number = 1; ; number++) {
    const name = pattern.replace(PLACEHOLDER, (_all, key: string) =>
      key === 'serial' ? (word ?? '') : String(number).padStart(key.length, '0'),
    )
    if (!taken.has(name)) return name
    if (!pattern.includes('{n')) return undefined
  }
}

/** An entry for each machine of the range. `left` are the BMCs of which none could be made. */
export function entriesFor(
  found: FoundBmc[],
  machines: Machine[],
  registration: Registration,
): { entries: Entry[]; left: string[] } {
  const { pattern, addresses: range, settings, sharedPassword, warn } = registration
  const names = new Set(machines.map(({ metadata }) => metadata.name))
  const holders = new Map(machines.flatMap((machine) => macsOf(machine).map((mac) => [mac, machine.metadata.name])))
  const used = new Set([
    ...machines.flatMap(bootAddressesOf),
    ...found.map(({ address }) => address),
    ...(settings.gateway ?? []),
  ])
  const free = range?.addresses.filter((address) => !used.has(address)) ?? []
  const [entries, left]: [Entry[], string[]] = [[], []]
  for (const bmc of found) {
    const { address: place, url, machine, hardware, login, fingerprint } = bmc
    if (machine) {
      entries.push({ place, name: machine, settings: {}, faults: [] })
      continue
    }
    const mac = likelyBootOrder(hardware?.nics ?? [])
      .slice(0, MAX_LEASES)
      .map((nic) => nic.mac)
    const [holder, name] = [
      mac.map((one) => holders.get(one)).find(Boolean),
      freeName(pattern, hardware?.serial, names),
    ]
    const obstacle =
      bmc.error ||
      (mac.length === 0 && 'it lists no NIC; register it with "machine create --mac"') ||
      (holder && `it has a NIC of machine "${holder}"`) ||
      (!name && 'its serial is missing, or is in the name of another machine')
    if (obstacle || !name || !login) {
      warn(`${place} is not registered: ${obstacle}`)
      left.push(place)
      continue
    }
    const address = free.shift()
    if (range && !address) throw new InputError('bad-flag', '--ip has too few free addresses', { hint: 'widen it' })
    const ip = address ? [`${address}/${range?.subnetMask}`] : []
    const own = login.password === sharedPassword ? {} : { bmcPassword: login.password }
    const all = { ...settings, bmcPassword: undefined, ...own, mac, ip, bmc: url, 'bmc-username': login.username }
    entries.push({
      place,
      name,
      settings: all,
      faults: [],
      pin: fingerprint ? { origin: url, fingerprint } : undefined,
    })
    names.add(name)
    for (const one of mac) holders.set(one, name)
    bmc.machine = name
  }
  return { entries, left }
}
