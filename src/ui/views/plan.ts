import { keyOf } from '../../api/resource.ts'
import type { PlanEntry } from '../../operations/plan-entries.ts'
import { printable } from './table.ts'

const MAX_SHOWN_LENGTH = 200

function shown(value: unknown): string {
  const text = value === undefined ? '(none)' : printable(JSON.stringify(value))
  return text.length > MAX_SHOWN_LENGTH ? `${text.slice(0, MAX_SHOWN_LENGTH)}... (all of it is in --json)` : text
}

/** A line for each resource, such as `machine/n1 created`, and under it the fields that `showsFields` asks for. */
export function formatPlan(entries: PlanEntry[], dryRun: boolean, showsFields = (_entry: PlanEntry) => dryRun): string {
  const lines = entries.flatMap((entry) => [
    `${entry.kind.toLowerCase()}/${keyOf(entry)} ${entry.outcome}${dryRun ? ' (dry run)' : ''}`,
    ...(showsFields(entry) ? entry.changes : []).map(({ path, from, to }) => {
      const before = entry.outcome === 'created' ? '' : `${shown(from)} -> `
      return `  ${printable(path.replace(/^metadata\./, ''))}: ${before}${shown(to)}`
    }),
  ])
  return lines.join('\n')
}

/** Every name, however many: this is what an operator reviews. */
export function formatWipes(entries: PlanEntry[]): string {
  const names = entries.flatMap(({ name, wipes, power }) => (wipes ? (power ? `${name} (${power})` : name) : []))
  return names.length === 0 ? 'no machine' : `machine${names.length > 1 ? 's' : ''} ${names.join(', ')}`
}
