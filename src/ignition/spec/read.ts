import { isObject } from '../../common/json.ts'
import { suggest } from '../../common/suggest.ts'
import { type Path } from '../../common/yaml-documents.ts'
import { type Config, SPEC_VERSIONS, type SpecVersion } from '../config.ts'
import type { Diagnose, Place } from '../input.ts'
import { CONFIG, type Field, type Fields, isAtLeast, type ObjectField } from './fields.ts'
import { type Checker, checker, quote } from './checker.ts'

const EXPECTED = {
  string: 'a string',
  integer: 'a whole number',
  boolean: 'true or false',
  list: 'a list',
  object: 'an object',
}
const SUPPORTED = `use one of ${SPEC_VERSIONS.join(', ')}`
const CONVERT = 'convert it to spec 3 with ign-converter, or see https://coreos.github.io/ignition/migrating-configs/'

function describe(value: unknown): string {
  if (Array.isArray(value)) return 'a list'
  if (typeof value === 'number') return Number.isInteger(value) ? 'a number' : 'a fraction'
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`
}

/** Ignition's JSON decoder matches keys whatever their case. */
function findKey(mapping: object, name: string): string | undefined {
  if (Object.hasOwn(mapping, name)) return name
  const folded = name.toLowerCase()
  return Object.keys(mapping).find((key) => key.toLowerCase() === folded)
}

function member(value: unknown, name: string): unknown {
  return isObject(value) ? (value[findKey(value, name) ?? name] ?? undefined) : undefined
}

export function declaredVersion(config: unknown): unknown {
  return member(member(config, 'ignition'), 'version')
}

function versionFault(config: unknown, version: unknown): string {
  if (version === undefined) {
    if (member(config, 'ignitionVersion') !== undefined) return `Ignition spec 1 is not supported; ${CONVERT}`
    return `ignition.version is missing; ${SUPPORTED}`
  }
  if (typeof version !== 'string') return `the version must be a string, not ${describe(version)}; ${SUPPORTED}`
  if (/^[12]\./.test(version)) return `Ignition spec version ${quote(version)} is not supported; ${CONVERT}`
  if (version.endsWith('-experimental')) {
    return `version ${quote(version)} is experimental, and Ignition drops it once the spec is stable; ${SUPPORTED}`
  }
  return `unknown Ignition spec version ${quote(version)}; ${SUPPORTED}`
}

export function readObject(value: Fields, { fields }: ObjectField, path: Path, check: Checker): Fields {
  const result: Fields = {}
  for (const key of Object.keys(value)) {
    const at = [...path, key]
    const name = findKey(fields, key)
    const field = name === undefined ? undefined : fields[name]
    if (name === undefined || !field) {
      const meant = suggest(key.replace(/[_-]/g, ''), Object.keys(fields))
      check.warn(at, `unknown key ${quote(key)} is ignored${meant ? `; did you mean "${meant}"?` : ''}`)
    } else if (!isAtLeast(check.version, field.since)) {
      check.warn(at, `${quote(key)} is ignored: it needs spec ${field.since}, and this config is ${check.version}`)
    } else {
      if (name !== key) check.warn(at, `${quote(key)} is read as "${name}"; spell it that way`)
      const read = value[key] === null || value[key] === undefined ? undefined : readValue(value[key], field, at, check)
      if (read !== undefined) result[name] = read
    }
  }
  for (const name in fields) {
    const field = fields[name]
    if (field?.type === 'string' && field.required) result[name] ??= ''
  }
  return result
}

/** An unusable entry becomes an empty one, as null does in Ignition, so that those after it keep their indexes. */
function readEntry(entry: unknown, item: Field, path: Path, check: Checker): unknown {
  if (entry === null) check.warn(path, 'null in a list is read as an empty entry; remove it')
  const read = entry === null ? undefined : readValue(entry, item, path, check)
  return read ?? (item.type === 'object' ? readObject({}, item, path, check) : '')
}

function readValue(value: unknown, field: Field, path: Path, check: Checker): unknown {
  if (field.type === 'object' && isObject(value)) return readObject(value, field, path, check)
  if (field.type === 'list' && Array.isArray(value)) {
    return value.map((entry, index) => readEntry(entry, field.item, [...path, index], check))
  }
  if (field.type === 'string' && typeof value === 'string') return value
  if (field.type === 'boolean' && typeof value === 'boolean') return value
  if (field.type === 'integer' && Number.isSafeInteger(value)) return value
  if (field.type === 'integer' && Number.isInteger(value)) {
    check.error(path, `the number is out of range; the limit is ${Number.MAX_SAFE_INTEGER}`)
  } else {
    check.error(path, `expected ${EXPECTED[field.type]}, not ${describe(value)}`)
  }
  return undefined
}

/**
 * A parsed JSON value as a config of the version that it declares; nothing if that version is unusable. Fields that
 * were reported are left out, so that the rest can still be validated in the same run.
 */
export function readConfig(value: unknown, locate: (path: Path) => Place, diagnose: Diagnose): Config | undefined {
  if (!isObject(value)) {
    diagnose({ ...locate([]), severity: 'error', message: 'an Ignition config must be an object' })
    return undefined
  }
  const declared = declaredVersion(value)
  const version: SpecVersion | undefined = SPEC_VERSIONS.find((known) => known === declared)
  if (!version) {
    diagnose({ ...locate(['ignition', 'version']), severity: 'error', message: versionFault(value, declared) })
    return undefined
  }
  const config = readObject(value, CONFIG, [], checker(version, locate, diagnose)) as Partial<Config>
  return { ...config, ignition: { ...config.ignition, version } }
}
