import type { Machine } from '../../api/machine-schema.ts'

export interface FieldChange {
  field: string
  from?: unknown
  to?: unknown
}

function leaves(value: unknown, path: string): [string, unknown][] {
  if (typeof value !== 'object' || value === null) return value === undefined ? [] : [[path, value]]
  return Object.entries(value).flatMap(([key, inner]) =>
    leaves(inner, Array.isArray(value) ? `${path}[${key}]` : `${path}.${key}`),
  )
}

function fieldsOf(machine: Machine | undefined): Map<string, unknown> {
  return new Map([...leaves(machine?.metadata.labels, 'labels'), ...leaves(machine?.spec, 'spec')])
}

export function differences(before: Machine | undefined, after: Machine): FieldChange[] {
  const [from, to] = [fieldsOf(before), fieldsOf(after)]
  const fields = [...new Set([...from.keys(), ...to.keys()])].filter((field) => from.get(field) !== to.get(field))
  return fields.map((field) => ({ field, from: from.get(field), to: to.get(field) }))
}
