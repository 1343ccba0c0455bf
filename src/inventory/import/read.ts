// Tells an inventory's format by its content, since names and standard input say little.
import { quoted } from '../../api/names.ts'
import { decodeLines, readBytes, sourceName } from '../../common/read-text.ts'
import type { Choices } from './columns.ts'
import { DNSMASQ_HOST, readDnsmasq } from './dnsmasq.ts'
import type { Inventory } from './entry.ts'
import { ISC_HOST, readIsc } from './isc.ts'
import { readDelimited, readWorkbook, refusal } from './sheets.ts'
import { findHeader, readTable } from './table.ts'

const MAX_FILE_BYTES = 128 * 2 ** 20
const MANIFEST = /^[ \t[{-]*"?apiVersion"?\s*:/m
const HEADER_HINT = 'head the columns "name", "mac", "ip" and so on, or say which is which with --column HEADING=mac'

export interface ReadOptions {
  choices: Choices
  sheet?: string
}

async function fromWorkbook(file: string, bytes: Buffer, { choices, sheet: wanted }: ReadOptions): Promise<Inventory> {
  const sheets = await readWorkbook(file, bytes)
  const names = (all: typeof sheets): string => all.map(({ name }) => quoted(name)).join(', ')
  const [sheet, ...others] = sheets.filter(({ name, rows }) =>
    wanted === undefined ? findHeader(rows, choices) : name === wanted,
  )
  if (sheet && others.length > 0)
    throw refusal(file, `has machines on the sheets ${names([sheet, ...others])}`, 'choose one with --sheet')
  if (!sheet && wanted !== undefined) throw refusal(file, `has no sheet ${quoted(wanted)}`, `it has ${names(sheets)}`)
  const inventory = sheet && readTable(file, sheet.rows, choices)
  if (inventory) return inventory
  throw refusal(file, 'has no header row with a MAC column', HEADER_HINT)
}

/** Manifests are left to their own reader, and come back as their text. */
export async function readInventory(path: string, options: ReadOptions): Promise<Inventory | string> {
  const [file, bytes] = [sourceName(path), await readBytes(path, MAX_FILE_BYTES)]
  const magic = bytes.toString('hex', 0, 4)
  if (magic === '504b0304') return fromWorkbook(file, bytes, options)
  if (magic === 'd0cf11e0')
    throw refusal(file, 'is an old or encrypted workbook', 'save it as .xlsx or .csv, with no password')
  const { text, isUnicode } = decodeLines(bytes)
  if (text.includes('\0')) throw refusal(file, 'is neither text nor a workbook', 'save it as .csv or .xlsx')
  if (MANIFEST.test(text)) return text
  if (DNSMASQ_HOST.test(text)) return readDnsmasq(file, text)
  if (ISC_HOST.test(text)) return readIsc(file, text)

  const { choices } = options
  const { rows } = readDelimited(file, text, (start) => findHeader(start, choices)?.candidates.length ?? 0)
  const inventory = readTable(file, rows, choices)
  if (!inventory) throw refusal(file, text.trim() ? 'has no header row with a MAC column' : 'is empty', HEADER_HINT)
  // Every other value is ASCII or is refused, so the code page matters only here.
  for (const { settings, faults } of isUnicode ? [] : inventory.entries) {
    if (/[^ -~]/.test(`${settings.bmcPassword}${settings['bmc-username']}`)) {
      faults.push("its BMC login has a letter that depends on the file's encoding; save the file as UTF-8")
    }
  }
  return inventory
}
