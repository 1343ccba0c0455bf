import fc from 'fast-check'
import { SPEC_VERSIONS } from '../../../../src/ignition/config.ts'
import { CONFIG, isAtLeast } from '../../../../src/ignition/spec/fields.ts'

export const SEEDED = { seed: 3, numRuns: 150 }

export const locateIn = (name) => (path) => ({ position: name, path: path.join('.') })

export function input(name, body, version = '3.6.0') {
  return { name, config: { ...body, ignition: { ...body.ignition, version } }, locate: locateIn(name) }
}

/** What `run` returns, and what it reports as `severity path: message`. */
export function collect(run) {
  const reports = []
  const result = run(({ severity, path, message }) => reports.push(`${severity} ${path}: ${message}`))
  return { result, reports }
}

export const files = (...entries) => ({ storage: { files: entries } })

function valuesOf(field, version, name) {
  if (field.type === 'boolean') return fc.boolean()
  if (field.type === 'integer') return fc.integer({ min: 1, max: 3 })
  if (field.type === 'string') return fc.constantFrom(...['a', 'b', 'c'].map((letter) => `/${name}/${letter}`))
  if (field.type === 'list') {
    const item = valuesOf(field.item, version, name)
    return field.key ? fc.uniqueArray(item, { selector: field.key, maxLength: 2 }) : fc.array(item, { maxLength: 2 })
  }
  // A new source resets compression, which makes the grouping of merges matter.
  const known = Object.entries(field.fields).filter(
    ([key, { since }]) => isAtLeast(version, since) && key !== 'compression',
  )
  return fc.record(
    Object.fromEntries(known.map(([key, member]) => [key, valuesOf(member, version, key === 'path' ? name : key)])),
    { requiredKeys: known.filter(([key, { required }]) => required || key === 'value').map(([key]) => key) },
  )
}

/** Well-typed configs whose keys often collide with each other's. None removes an entry of another. */
export const configs = fc.oneof(
  ...SPEC_VERSIONS.map((version) => valuesOf(CONFIG, version, '').map((body) => input('', body, version).config)),
)
