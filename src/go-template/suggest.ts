import { suggest } from '../common/suggest.ts'
import { fromBytes } from './bytes.ts'

/** A hint for a name that is not among `known`: the nearest, or else what there is. */
export function suggestName(name: string, known: string[]): string {
  const short = [...new Set(known)].filter((candidate) => candidate.length <= 64)
  const nearest = suggest(name, short)
  return fromBytes(nearest ? `did you mean ${nearest}?` : `choose from ${short.slice(0, 40).join(', ')}`)
}
