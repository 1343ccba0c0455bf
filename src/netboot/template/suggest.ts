import { fromBytes } from './bytes.ts'

function editDistance(first: string, second: string): number {
  let row = Array.from({ length: second.length + 1 }, (_, index) => index)
  for (let line = 0; line < first.length; line++) {
    const above = row
    row = [line + 1]
    for (let column = 0; column < second.length; column++) {
      const replace = (above[column] ?? 0) + (first[line] === second[column] ? 0 : 1)
      row.push(Math.min(replace, (above[column + 1] ?? 0) + 1, (row[column] ?? 0) + 1))
    }
  }
  return row[second.length] ?? 0
}

/** A hint for a name that is not among `known`: the nearest, or else what there is. */
export function suggestName(name: string, known: string[]): string {
  const short = [...new Set(known)].filter((candidate) => candidate.length <= 64)
  const [nearest] = short
    .map((text) => ({ text, distance: editDistance(name.slice(0, 70).toLowerCase(), text.toLowerCase()) }))
    .sort((a, b) => a.distance - b.distance)
  if (nearest && nearest.distance <= 2) return `did you mean ${fromBytes(nearest.text)}?`
  return `choose from ${fromBytes(short.slice(0, 40).join(', '))}`
}
