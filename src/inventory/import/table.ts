// From rows to machines.
import { spellBootProtocol } from '../../api/machine.ts'
import { normalizeMac, quoted } from '../../api/names.ts'
import { parseKey } from '../../api/resource.ts'
import { maskToPrefix } from '../../common/ipv4.ts'
import { fingerprintIn } from '../../install/tpm/keys.ts'
import type { MachineSettings } from '../settings.ts'
import { addressesIn, listIn, macsIn, textOf } from './cells.ts'
import { candidatesIn, type Choices, chooseColumns, type Column, type Field, keyedColumns } from './columns.ts'
import type { Entry, Inventory } from './entry.ts'
import type { Row } from './sheets.ts'

const HEADER_WITHIN = 50
const AS_WRITTEN = [
  'site',
  'image',
  'image-checksum',
  'disk',
  'netboot-image',
  'bmc',
  'bmc-username',
  'cluster',
  'profile',
] as const
const SYNONYMS: Record<string, string> = {
  x8664: 'amd64',
  x64: 'amd64',
  aarch64: 'arm64',
  controlplane: 'control-plane',
  master: 'control-plane',
  cp: 'control-plane',
}

const holdsMac = ({ cells }: Row): boolean => cells.some((cell) => /[:.-]/.test(cell) && normalizeMac(textOf(cell)))

/** The row with the most headings, a MAC's among them, above the first data. A title may well say "MAC addresses". */
export function findHeader(rows: Row[], choices: Choices): { at: number; candidates: Column[] } | undefined {
  let best: { at: number; candidates: Column[] } | undefined
  for (const [at, row] of rows.slice(0, HEADER_WITHIN).entries()) {
    if (holdsMac(row)) break
    const candidates = candidatesIn(row.cells, choices)
    const isBetter = candidates.length >= (best?.candidates.length ?? 1)
    if (isBetter && candidates.some(({ field }) => field === 'mac')) best = { at, candidates }
  }
  return best
}

function prefixOf(mask: string): string {
  const text = mask.replace(/^.*\//, '').replace(/^(\d+)[.,]0+$/, '$1')
  return /^\d+(?:\.\d+){3}$/.test(text) ? String(maskToPrefix(text) || text) : text
}

class RowReader {
  readonly faults: string[] = []
  readonly #cells: string[]
  readonly #columns: Map<Field, Column[]>

  constructor(cells: string[], columns: Map<Field, Column[]>) {
    this.#cells = cells
    this.#columns = columns
  }

  /** With no `NIC`, from the field's only column. */
  text(field: Field, nicLabel?: string): string | undefined {
    const columns = this.#columns.get(field)?.filter((one) => nicLabel === undefined || one.nicLabel === nicLabel)
    return (
      columns
        ?.map(({ index }) => textOf(this.#cells[index]))
        .join(' ')
        .trim() || undefined
    )
  }

  /** No mark is taken off a password. */
  password(): string | undefined {
    return this.#cells[this.#columns.get('bmc-password')?.[0]?.index ?? -1] || undefined
  }

  word<T>(field: Field): T | undefined {
    const text = this.text(field)?.toLowerCase()
    const letters = text?.replace(/[\W_]/g, '') ?? ''
    return (Object.hasOwn(SYNONYMS, letters) ? SYNONYMS[letters] : text) as T | undefined
  }

  nics(): Pick<MachineSettings, 'mac' | 'ip' | 'gateway' | 'dns' | 'perNic'> {
    const macColumns = this.#columns.get('mac') ?? []
    const numbers = new Set(macColumns.map(({ nicLabel }) => nicLabel))
    const isPerNic = (field: Field): boolean =>
      numbers.size > 1 &&
      (this.#columns.get(field)?.every(({ nicLabel }) => nicLabel !== '' && numbers.has(nicLabel)) ?? false) &&
      (field !== 'dns' || isPerNic('ip'))
    const [mac, ip, perNic]: [string[], string[], MachineSettings['perNic']] = [[], [], []]
    const place = (at: number, nicLabel: string | undefined): void => {
      const mask = this.text('netmask', isPerNic('netmask') ? nicLabel : undefined)
      for (const [offset, address] of addressesIn(this.text('ip', nicLabel) ?? '').entries())
        ip[at + offset] = this.#withPrefix(address, mask)
    }
    for (const { index, nicLabel } of macColumns) {
      const at = mac.length
      const text = textOf(this.#cells[index])
      mac.push(...(/^auto$/i.test(text) ? ['auto'] : macsIn(text, (fault) => this.faults.push(fault))))
      const own = (field: Field): string | undefined => (isPerNic(field) ? this.text(field, nicLabel) : undefined)
      if (mac.length === at && own('ip') && this.faults.length === 0)
        this.faults.push(`the address ${own('ip')} has no MAC`)
      if (mac.length === at) continue
      if (isPerNic('ip')) place(at, nicLabel)
      const dns = own('dns')
      perNic[at] = { gateway: own('gateway'), dns: dns === undefined ? undefined : addressesIn(dns) }
    }
    if (!isPerNic('ip')) place(0, undefined)
    if (mac.length === 0 && this.faults.length === 0) this.faults.push('it has no MAC address')
    const shared = (field: Field): string[] | undefined => {
      const text = isPerNic(field) || ip.length === 0 ? undefined : this.text(field)
      return text === undefined ? undefined : addressesIn(text)
    }
    return { mac, ip, perNic, gateway: shared('gateway'), dns: shared('dns') }
  }

  #withPrefix(address: string, mask: string | undefined): string {
    if (mask === undefined) return address
    const prefix = prefixOf(addressesIn(mask).join(' '))
    if (!address.includes('/')) return `${address}/${prefix}`
    if (prefixOf(address) !== prefix) this.faults.push(`${quoted(address)} disagrees with its netmask ${quoted(mask)}`)
    return address
  }
}

function entryOf(reader: RowReader, place: string, hasNames: boolean): Entry {
  const list = (field: Field): string[] | undefined => {
    const text = reader.text(field)
    return text === undefined ? undefined : listIn(text)
  }
  const [, secret, key] = /^(.+)#(.+)$/.exec(reader.text('bmc-secret') ?? '') ?? []
  if (reader.text('bmc-secret') && !key) reader.faults.push("a BMC's secret is written as NAME#KEY")
  const tpmKey = reader.text('tpm-key')
  const settings: MachineSettings = {
    label: list('label'),
    'node-label': list('node-label'),
    taint: list('taint'),
    'node-ip': list('node-ip'),
    arch: reader.word('arch'),
    role: reader.word('role'),
    tpm: reader.word('tpm'),
    tpmKey: tpmKey && fingerprintIn(tpmKey),
    provisioner: reader.word('provisioner'),
    'boot-protocol': spellBootProtocol(reader.text('boot-protocol')),
    bmcPassword: reader.password(),
    bmcPasswordRef: secret && key ? { ...parseKey(secret), key } : undefined,
  }
  if (tpmKey && !settings.tpmKey) reader.faults.push(`${quoted(tpmKey)} is not a TPM's key, certificate or fingerprint`)
  Object.assign(settings, reader.nics())
  for (const field of AS_WRITTEN) if (reader.text(field)) settings[field] = reader.text(field)
  const name = reader.text('name')
  if (hasNames && name === undefined) reader.faults.push('it has no name')
  return { place, name, settings, faults: reader.faults }
}

/** A comment, a caption, a total or a footer. A row with just a machine's name is not: its MAC was forgotten. */
function isRemark(reader: RowReader, row: Row): boolean {
  const [first = '', ...others] = row.cells.map((cell) => textOf(cell)).filter(Boolean)
  if (/^(?:#|\/\/)\s*[^\d\s]/.test(first) || !/\w/.test(first + others.join(''))) return true
  if (holdsMac(row) || reader.text('ip')?.includes('.')) return false
  const isSentence = others.length === 0 && /\s/.test(first) && !/^[\da-f\s]+$/i.test(first)
  return isSentence || /^(?:grand |sub)?(?:total|sum|count)(?:$|[\s:])/i.test(first)
}

/** Undefined if no row reads as a header. */
export function readTable(source: string, rows: Row[], choices: Choices): Inventory | undefined {
  const header = findHeader(rows, choices)
  const headings = header && rows[header.at]
  if (!header || !headings) return undefined
  const { columns, faults } = chooseColumns(header.candidates)
  const isHeading = (text: string): boolean =>
    headings.cells.some((cell) => cell.trim().replace(/\s+/g, ' ').toLowerCase() === text)
  for (const text of choices.keys()) if (!isHeading(text)) faults.push(`--column: there is no heading ${quoted(text)}`)
  if (faults.length > 0) return { entries: [{ place: `${source}:${headings.line}`, settings: {}, faults }], notes: [] }

  const byField = new Map(columns.map(({ field }) => [field, columns.filter((one) => one.field === field)]))
  const keyed = keyedColumns(headings.cells, choices)
  const unread = headings.cells.filter(
    (cell, index) => cell.trim() && ![...columns, ...keyed].some((one) => one.index === index),
  )
  const notes =
    unread.length > 0 ? [`${source}: ignored the columns ${unread.map((one) => quoted(one.trim())).join(', ')}`] : []
  const entries: Entry[] = []
  for (const row of rows.slice(header.at + 1)) {
    const { line, cells } = row
    const isRepeat = columns.every(({ index }) => cells[index] === headings.cells[index])
    if (isRepeat || cells.every((cell) => textOf(cell) === '')) continue
    const reader = new RowReader(cells, byField)
    if (isRemark(reader, row)) {
      notes.push(`${source}:${line}: skipped, as it is a remark and not a machine`)
      continue
    }
    if (cells.slice(headings.cells.length).some((cell) => cell.trim())) {
      reader.faults.push('it has more cells than the header; put quotes around a value that holds the separator')
    }
    const entry = entryOf(reader, `${source}:${line}`, byField.has('name'))
    for (const { index, kind, key } of keyed) {
      const value = textOf(cells[index])
      if (value) (entry.settings[kind === 'var' ? 'var' : 'label'] ??= []).push(`${key}=${value}`)
    }
    entries.push(entry)
  }
  return { entries, notes }
}
