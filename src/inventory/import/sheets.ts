// From a file's bytes to rows of text.
import { parse } from 'csv-parse/sync'
import { errorMessage, InputError } from '../../common/errors.ts'

export interface Row {
  line: number
  cells: string[]
}

export interface Sheet {
  /** Of a workbook's. */
  name?: string
  rows: Row[]
}

const MAX_UNPACKED_MIB = 256
const SEPARATORS = [',', ';', '\t', '|']

export function refusal(file: string, fault: string, hint: string): InputError {
  return new InputError('invalid-inventory', `${file} ${fault}`, { hint })
}

export async function readWorkbook(file: string, bytes: Buffer): Promise<Sheet[]> {
  const [{ unzipSync }, { default: read }] = await Promise.all([import('fflate'), import('read-excel-file/universal')])
  try {
    let size = 0
    unzipSync(bytes, { filter: ({ originalSize }) => (size += originalSize) < 0 })
    if (size > MAX_UNPACKED_MIB * 2 ** 20) throw new Error(`it unpacks to more than ${MAX_UNPACKED_MIB} MiB`)
    const sheets = await read(new Uint8Array(bytes).buffer, { trim: false, parseNumber: (text) => text })
    const textOf = (cell: unknown): string =>
      cell instanceof Date ? `${cell.toISOString()} (a date)` : String((cell as string | null) ?? '')
    return sheets.map(({ sheet, data }) => ({
      name: sheet,
      rows: data.map((cells, index) => ({ line: index + 1, cells: cells.map(textOf) })),
    }))
  } catch (error) {
    throw refusal(file, `cannot be read as a workbook: ${errorMessage(error)}`, 'save it as .xlsx or .csv')
  }
}

function rowsOf(text: string, delimiter: string): Row[] {
  const rows: Row[] = []
  let linesOfRows = 0
  const keep = (cells: string[], { lines, empty_lines }: { lines: number; empty_lines: number }): undefined => {
    rows.push({ line: linesOfRows + empty_lines + 1, cells })
    linesOfRows = lines - empty_lines
  }
  const lenient = { relax_column_count: true, relax_quotes: true, trim: true }
  // As rows, empty lines would be short of cells, and the parser builds an error, stack and all, for each such row.
  parse(text, { ...lenient, delimiter, skip_empty_lines: true, on_record: keep })
  return rows
}

/** Columns that are lined up with spaces, as a terminal shows them. */
function alignedRows(text: string): Row[] {
  return text.split('\n').map((line, index) => ({ line: index + 1, cells: line.trim().split(/\s{2,}/) }))
}

/** With the separator under which its first lines make the most sense to `score`. */
export function readDelimited(file: string, text: string, score: (rows: Row[]) => number): Sheet {
  const start = text.split('\n', 60)
  const scores = SEPARATORS.map((one) => score(start.map((line) => ({ line: 0, cells: line.split(one) }))))
  const best = Math.max(...scores)
  if (score(alignedRows(start.join('\n'))) > best) return { rows: alignedRows(text) }
  // One column has no separator to go by, and a cell may hold a list.
  const delimiter = best > 1 ? SEPARATORS[scores.indexOf(best)] : SEPARATORS.find((one) => text.includes(one))
  try {
    return { rows: rowsOf(text, delimiter ?? ',') }
  } catch (error) {
    // The parser's message may quote a password.
    const { lines, code } = error as { lines?: number; code?: string }
    const fault = code === 'CSV_QUOTE_NOT_CLOSED' ? 'ends inside a quoted cell' : `has a stray quote on line ${lines}`
    throw refusal(file, fault, 'close the quote, or double it if it is part of the value')
  }
}
