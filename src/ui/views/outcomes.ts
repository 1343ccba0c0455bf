import { keyOf, type Resource } from '../../api/resource.ts'

/** One line for each resource, such as `machine/n1 created`. */
export function formatOutcomes(
  results: { outcome: string; resource: Resource }[],
  flags: { 'dry-run': boolean },
): string {
  const suffix = flags['dry-run'] ? ' (dry run)' : ''
  return results
    .map(({ outcome, resource }) => `${resource.kind.toLowerCase()}/${keyOf(resource.metadata)} ${outcome}${suffix}`)
    .join('\n')
}
