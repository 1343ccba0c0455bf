// A password that holds the separator and lacks its quotes is read as several cells. No piece of it may be stored as
// the whole, or be shown.
import { normalizeMac } from '../../api/names.ts'
import { listIn, textOf } from './cells.ts'

export const TOO_MANY_CELLS = 'has more cells than the header'

/** Whether a row has cells that its header has no place for. `password` is that column's index, or -1. */
export function isShifted(cells: string[], width: number, password: number): boolean {
  if (cells.length <= width) return false
  if (cells.slice(width).some((cell) => cell.trim())) return true
  // The spare cell is empty: either a separator ends the row, or an empty last column has been pushed out.
  const next = password >= 0 && cells[password] ? textOf(cells[password + 1]) : ''
  return next !== '' && !normalizeMac(next)
}

/** Whether a message repeats one of the cells, or an item of a list in one. */
export function shows(message: string, cells: string[]): boolean {
  const text = message.toLowerCase()
  return cells
    .flatMap((cell) => listIn(textOf(cell).toLowerCase()).slice(0, 100))
    .map((piece) => piece.slice(0, 20))
    .some((piece) => text.includes(JSON.stringify(piece).slice(0, -1)) || (piece.length > 3 && text.includes(piece)))
}
