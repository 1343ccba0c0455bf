// A vendor's sheet of factory passwords, one for each server.
import { normalizeMac } from '../../api/names.ts'
import { decodeLines, readBytes, sourceName } from '../../common/read-text.ts'
import { textOf } from '../import/cells.ts'
import { readDelimited, readWorkbook, refusal, type Row } from '../import/sheets.ts'

export interface FactoryLogin {
  /** Its serial and its BMC's MAC, in lower case and without separators. */
  marks: string[]
  username?: string
  password: string
}

const MAX_FILE_BYTES = 8 * 2 ** 20
const HEADER_WITHIN = 50
/** A shorter serial could be found anywhere by chance. */
const SHORTEST_MARK = 6
const HEADINGS = {
  serial: /^(?:system|server|chassis)?(?:serial(?:number|no)?|sn|servicetag)$/,
  mac: /^(?:bmc|ipmi|i?drac|ilo|xcc|oob)?mac(?:addr|address)?$/,
  username: /^(?:bmc|ipmi|i?drac|ilo|xcc)?(?:user|username|login)$/,
  password: /^(?:bmc|ipmi|i?drac|ilo|xcc)?(?:default|factory)?(?:password|passwd|pass|pw|pwd)$/,
}

function columnOf({ cells }: Row, field: keyof typeof HEADINGS): number {
  const headings = cells.map((cell) =>
    cell
      .slice(0, 100)
      .toLowerCase()
      .replace(/[^a-z]/g, ''),
  )
  // A plain "MAC" beside a "BMC MAC" is a NIC's.
  const fitting = headings.filter((heading) => HEADINGS[field].test(heading))
  return headings.indexOf(fitting.find((heading) => !heading.startsWith('mac')) ?? fitting[0] ?? '?')
}

function headerIn(rows: Row[]): Row | undefined {
  const has = (row: Row, field: keyof typeof HEADINGS): boolean => columnOf(row, field) >= 0
  return rows.slice(0, HEADER_WITHIN).find((row) => has(row, 'password') && (has(row, 'serial') || has(row, 'mac')))
}

async function rowsOf(file: string, bytes: Buffer): Promise<Row[]> {
  if (bytes.toString('hex', 0, 4) === '504b0304')
    return (await readWorkbook(file, bytes)).find(({ rows }) => headerIn(rows))?.rows ?? []
  const { text, isUnicode } = decodeLines(bytes)
  if (!isUnicode) throw refusal(file, 'is not UTF-8 or UTF-16, so a password could be misread', 'save it as UTF-8')
  return readDelimited(file, text, (start) => headerIn(start)?.cells.length ?? 0).rows
}

export async function readFactoryLogins(path: string): Promise<FactoryLogin[]> {
  const file = sourceName(path)
  const rows = await rowsOf(file, await readBytes(path, MAX_FILE_BYTES))
  const header = headerIn(rows)
  if (!header) throw refusal(file, 'has no header row', 'head the columns "password", and "serial" or "BMC MAC"')
  const [serial = -1, mac = -1, username = -1, password = -1] = (
    ['serial', 'mac', 'username', 'password'] as const
  ).map((field) => columnOf(header, field))
  return rows.slice(rows.indexOf(header) + 1).flatMap(({ line, cells }) => {
    if (cells.slice(header.cells.length).some((cell) => cell.trim()))
      throw refusal(
        `${file}:${line}`,
        'has more cells than the header',
        'put quotes around a password that holds the separator',
      )
    const marks = [textOf(cells[serial]), normalizeMac(textOf(cells[mac])) ?? '']
      .map(plain)
      .filter(({ length }) => length >= SHORTEST_MARK)
    const [user, secret] = [textOf(cells[username]) || undefined, cells[password]]
    return secret && marks.length > 0 ? { marks, username: user, password: secret } : []
  })
}

function plain(text: string): string {
  return text.toLowerCase().replace(/[:.-]/g, '')
}

/** `told` is all that is known of a BMC before a login. Two rows that differ are as good as none. */
export function loginFor(logins: FactoryLogin[], told: string): FactoryLogin | undefined {
  const text = plain(told)
  const [found, ...others] = logins.filter(({ marks }) => marks.some((mark) => text.includes(mark)))
  return others.every(({ password }) => password === found?.password) ? found : undefined
}
