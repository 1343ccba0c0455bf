// From an xlsx file to rows of text.
import { errorMessage, InputError } from '../../common/errors.ts'
import { A_DATE } from './cells.ts'
import { cellTooLong, MAX_CELL_LENGTH, MAX_COLUMNS, refusal, requireSmallTable } from './limits.ts'
import type { Row, Sheet } from './sheets.ts'

const MAX_UNPACKED_MIB = 256
const LAST_ROW = 1_048_576
const CHUNK_BYTES = 2 ** 20
/** A row or a cell, its address, and whether anything is in it. */
const ADDRESSED = /<(?:\w{1,20}:)?(c|row)(?:\s[^<]{0,500}?)?\sr\s?=\s?["']([^"'<]{0,20})[^<]*(<\/)?/g

export function isWorkbook(bytes: Buffer): boolean {
  return bytes.toString('hex', 0, 4) === '504b0304'
}

const bufferOf = (part: Uint8Array): Buffer => Buffer.from(part.buffer, part.byteOffset, part.length)

/** In pieces that end before a row, so that no copy of the whole is made. */
function* piecesOf(part: Uint8Array): Generator<string> {
  const bytes = bufferOf(part)
  for (let start = 0; start < bytes.length;) {
    const next = bytes.indexOf('row ', start + CHUNK_BYTES)
    const tag = next < 0 ? -1 : bytes.lastIndexOf('<', next)
    const end = tag > start ? tag : bytes.length
    yield bytes.toString('latin1', start, end)
    start = end
  }
}

/** The reader fills each sheet to a rectangle, so one far cell costs as much as all that lie before it. */
function requireSmallSheets(file: string, parts: Iterable<Uint8Array>): void {
  let cellsBefore = 0
  for (const part of parts) {
    let [rows, height, width, lastRow] = [0, 0, 0, 0]
    for (const piece of piecesOf(part)) {
      for (const [tag, kind, address = '', isClosed] of piece.matchAll(ADDRESSED)) {
        const [, letters = '', digits] = /^([A-Z]{0,3})(\d+)$/.exec(address) ?? []
        const row = Number(digits)
        if (!(row <= LAST_ROW)) throw new Error('it has a cell outside any sheet')
        height = Math.max(height, row)
        // A cell with nothing but a format costs nothing.
        if (kind === 'row' || isClosed || tag.trimEnd().endsWith('/>')) continue
        const column = letters.split('').reduce((sum, letter) => sum * 26 + letter.charCodeAt(0) - 64, 0)
        if (column > MAX_COLUMNS) {
          const hint = 'delete the columns to the right of the table'
          throw refusal(file, `has a value in cell ${address}, beyond the limit of ${MAX_COLUMNS} columns`, hint)
        }
        if (row !== lastRow) rows += 1
        lastRow = row
        width = Math.max(width, column)
        requireSmallTable(file, rows, width, cellsBefore + row * width)
      }
    }
    cellsBefore += Math.max(height, lastRow * width)
    requireSmallTable(file, rows, width, cellsBefore)
  }
}

/** The reader takes a formula that failed for an empty cell. Undefined if there is none. */
function withErrorsAsText(parts: Record<string, Uint8Array>): Record<string, Uint8Array> | undefined {
  const failing = Object.entries(parts).filter(([, part]) => bufferOf(part).includes(' t="e"'))
  const asText = (part: Uint8Array): Buffer =>
    Buffer.from(
      bufferOf(part)
        .toString()
        .replace(/(<(?:\w{1,20}:)?c\s[^<>]{0,500}?t=")e"/g, '$1str"'),
    )
  const edited = failing.map(([name, part]) => [name, asText(part)] as const)
  return edited.length > 0 ? { ...parts, ...Object.fromEntries(edited) } : undefined
}

function rowsOf(file: string, data: unknown[][]): Row[] {
  const textOf = (cell: unknown): string =>
    cell instanceof Date ? cell.toISOString() + A_DATE : String((cell as string | null) ?? '')
  return data.flatMap((values, index) => {
    if (values.every((value) => value === null)) return []
    const cells = values.map(textOf)
    if (cells.some(({ length }) => length > MAX_CELL_LENGTH)) throw cellTooLong(`${file}:${index + 1}`)
    return { line: index + 1, cells }
  })
}

export async function readWorkbook(file: string, bytes: Buffer): Promise<Sheet[]> {
  const [{ unzipSync, zipSync }, { default: read }] = await Promise.all([
    import('fflate'),
    import('read-excel-file/universal'),
  ])
  try {
    let size = 0
    unzipSync(bytes, { filter: ({ originalSize }) => (size += originalSize) < 0 })
    if (size > MAX_UNPACKED_MIB * 2 ** 20) throw new Error(`it unpacks to more than ${MAX_UNPACKED_MIB} MiB`)
    // Formulas are listed by their cells too, but not as a sheet.
    const parts = unzipSync(bytes, {
      filter: ({ name }) => /\.(?:xml|rels)$/.test(name) && name !== 'xl/calcChain.xml',
    })
    requireSmallSheets(file, Object.values(parts))
    const edited = withErrorsAsText(parts)
    const archive = edited ? zipSync(edited, { level: 0 }) : bytes
    const sheets = await read(new Uint8Array(archive).buffer, { trim: false, parseNumber: (text) => text })
    return sheets.map(({ sheet, data }) => ({ name: sheet, rows: rowsOf(file, data) }))
  } catch (error) {
    if (error instanceof InputError) throw error
    throw refusal(file, `cannot be read as a workbook: ${errorMessage(error)}`, 'save it as .xlsx or .csv')
  }
}
