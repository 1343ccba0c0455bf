import { keyOf, type Resource } from '../api/resource.ts'
import type { Put, Written } from './put.ts'

/** `from` is absent for a field that is new, and `to` for one that goes. */
export interface FieldChange {
  path: string
  from?: unknown
  to?: unknown
}

const HIDDEN = '(hidden)'

function leaves(value: unknown, path: string): [string, unknown][] {
  if (typeof value !== 'object' || value === null) return value === undefined ? [] : [[path, value]]
  return Object.entries(value).flatMap(([key, inner]) =>
    leaves(inner, Array.isArray(value) ? `${path}[${key}]` : path ? `${path}.${key}` : key),
  )
}

function fieldsOf(resource: Resource | undefined): Map<string, unknown> {
  if (!resource) return new Map()
  const { apiVersion: _version, kind: _kind, metadata, ...content } = resource
  const { labels, annotations } = metadata
  return new Map(
    leaves({ metadata: { labels, annotations }, ...content, status: undefined, effectiveSpec: undefined }, ''),
  )
}

function changesIn({ wanted, current }: Put): FieldChange[] {
  const [from, to] = [fieldsOf(current), fieldsOf(wanted)]
  const paths = [...new Set([...from.keys(), ...to.keys()])].filter((path) => from.get(path) !== to.get(path))
  // Any field of a Secret may hold a copy of its values.
  const shown = (value: unknown): unknown => (wanted.kind === 'Secret' && value !== undefined ? HIDDEN : value)
  return paths.map((path) => ({ path, from: shown(from.get(path)), to: shown(to.get(path)) }))
}

/** Those of a machine's own Secrets have paths such as `secret/n1-bmc.data.password`. */
export function differences({ outcome, puts: [own, ...secrets] }: Written): FieldChange[] {
  if (!own || outcome === 'unchanged') return []
  const ofSecrets = secrets.flatMap((put) =>
    changesIn(put)
      .filter(({ path }) => path.startsWith('data.'))
      .map((change) => ({ ...change, path: `secret/${keyOf(put.wanted.metadata)}.${change.path}` })),
  )
  return [...changesIn(own), ...ofSecrets]
}
