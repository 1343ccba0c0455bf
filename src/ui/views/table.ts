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
