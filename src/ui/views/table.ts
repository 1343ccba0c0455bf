/** Replaces control characters, so that text from a manifest, a BMC or the wire cannot drive the terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`)
}

export function inOneLine(text: string): string {
  return text.replace(/\s*\n\s*/g, ' ')
}

/** Left-aligned columns with no borders, so that `awk` can read them; an empty cell shows as a dash. */
export function formatTable(headings: string[], rows: (string | undefined)[][]): string {
  const lines = [headings, ...rows].map((row) => row.map((cell) => printable(cell || '-')))
  const widths = headings.map((_, column) => lines.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0))
  const pad = (cell: string, column: number): string => cell.padEnd(widths[column] ?? 0)
  return lines.map((row) => row.map(pad).join('  ').trimEnd()).join('\n')
}

/** By heading, what an item shows there. */
export type Columns<T> = Record<string, (item: T) => string | undefined>

export function formatColumns<T>(columns: Columns<T>, items: T[]): string {
  const rows = items.map((item) => Object.values(columns).map((cell) => cell(item)))
  return formatTable(Object.keys(columns), rows)
}

/** For -o wide: adds columns at the right of `table`, which has a line of headings and one line for each item. */
export function widened<T>({ wide }: { wide: boolean }, table: string, columns: Columns<T>, items: T[]): string {
  if (!wide || items.length === 0) return table
  const [lines, added] = [table.split('\n'), formatColumns(columns, items).split('\n')]
  const width = lines.reduce((most, { length }) => Math.max(most, length), 0)
  return lines.map((line, index) => `${line.padEnd(width)}  ${added[index]}`).join('\n')
}
