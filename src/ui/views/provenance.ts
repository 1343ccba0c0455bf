import type { Contribution, Provenance } from '../../ignition/spec/provenance.ts'
import { formatTable } from './table.ts'

function effect({ action, overrode, added }: Contribution): string {
  if (action !== 'merged') return action
  const changes = Object.entries({ overrode, added }).filter(([, fields]) => fields.length > 0)
  return changes.map(([verb, fields]) => `${verb} ${fields.join(', ')}`).join('; ') || 'repeated'
}

/** One row for each input that speaks of an entry, each complete so that `grep` can pick it out. */
export function formatExplanation(provenance: Provenance[]): string {
  const rows = provenance.flatMap(({ kind, key, contributions }) =>
    contributions.map((contribution) => {
      const { input, position } = contribution
      const line = position.startsWith(input) ? '' : /(?::\d+){2}$/.exec(position)?.[0]
      return [kind, key, line ? input + line : position, effect(contribution)]
    }),
  )
  return formatTable(['KIND', 'NAME', 'INPUT', 'EFFECT'], rows)
}
