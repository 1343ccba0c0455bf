import { isObject } from '../../common/json.ts'
import { suggest } from '../../common/suggest.ts'
import { type Path } from '../../common/yaml-documents.ts'
import type { Diagnostic } from '../input.ts'
import { type Context, writtenAt } from './context.ts'
import { type Dialect, DIALECTS, nameOf } from './dialects.ts'
import { parseBoolean, parseInteger } from './scalars.ts'
import { BUTANE, type ButaneConfig, type Shape } from './schema.ts'

type ObjectShape = Extract<Shape, { type: 'object' }>

const TEXT: Shape = { type: 'string' }
const EXPECTED: Record<Shape['type'], string> = {
  string: 'text',
  bytes: 'text',
  integer: 'a whole number',
  boolean: 'true or false',
  list: 'a list, with "- " before each entry',
  object: 'a mapping of fields',
  labels: 'a mapping of names to text',
}

function exists(shape: Shape, dialect: Dialect): boolean {
  return shape.existsIn?.(dialect) ?? true
}

function whereItExists(shape: Shape, dialect: Dialect): string {
  const having = DIALECTS.filter((other) => exists(shape, other))
  const newer = having.find(({ variant }) => variant === dialect.variant)
  return newer ? `it needs version ${newer.version} or later` : `${having.map(nameOf)[0]} and later have it`
}

function unknownField(key: string, { fields }: ObjectShape, dialect: Dialect): string {
  const known = fields.get(key)
  if (known) return `ignored, as ${nameOf(dialect)} has no such field; ${whereItExists(known.shape, dialect)}`
  const letters = (word: string): string => word.replace(/[-_]/g, '').toLowerCase()
  const near = [...fields.keys()].find((other) => letters(other) === letters(key)) ?? suggest(key, fields.keys())
  const meant = fields.get(near ?? '')
  if (!meant) {
    const keys = [...fields].filter(([, { shape }]) => exists(shape, dialect)).map(([other]) => other)
    return `unknown field, ignored; the fields here are ${keys.join(', ')}`
  }
  const caveat = exists(meant.shape, dialect) ? '' : ` (${whereItExists(meant.shape, dialect)})`
  return `unknown field, ignored; did you mean "${near}"?${caveat}`
}

/** Gives each field its type and its camelCase name. What is null, unknown or of the wrong type is left out. */
export function readButane(context: Context): ButaneConfig {
  const { document, dialect } = context

  function report(severity: Diagnostic['severity'], path: Path, message: string): undefined {
    context.diagnose({ ...writtenAt(document, path), severity, message })
  }

  function readObject(value: Record<string, unknown>, shape: ObjectShape, path: Path): Record<string, unknown> {
    const result: Record<string, unknown> = {}
    for (const [key, written] of Object.entries(value)) {
      const field = shape.fields.get(key)
      if (!field || !exists(field.shape, dialect)) {
        report('warning', [...path, key], unknownField(key, shape, dialect))
        continue
      }
      const typed = read(written, field.shape, [...path, key])
      if (typed !== undefined) result[field.name] = typed
    }
    for (const field of shape.fields.values()) if ('required' in field.shape) result[field.name] ??= ''
    return result
  }

  function readList(values: unknown[], item: Shape, path: Path): unknown[] {
    const entries = values.map((value, index) => read(value, item, [...path, index]))
    const kept = [...entries.keys()].filter((index) => entries[index] !== undefined)
    if (kept.length < entries.length) context.writtenIndexes.set(path.join('.'), kept)
    return kept.map((index) => entries[index])
  }

  function readScalar(text: string, type: 'integer' | 'boolean', path: Path): number | boolean | undefined {
    const isQuoted = !document.isPlain(path) && !['int', 'float', 'bool'].includes(document.tagOf(path) ?? '')
    const unquoted = type === 'integer' ? parseInteger(text) : parseBoolean(text, false)
    const value = !isQuoted ? unquoted : type === 'boolean' ? parseBoolean(text, true) : undefined
    const advice = unquoted === undefined ? '' : ', not text; remove the quotes'
    return value ?? report('error', path, `must be ${EXPECTED[type]}${advice}`)
  }

  function read(value: unknown, shape: Shape, path: Path): unknown {
    if (value === null) return undefined
    if (typeof value === 'string') {
      if (shape.type === 'string') return value
      if (shape.type === 'bytes') return document.bytesOf(path) ?? Buffer.from(value)
      if (shape.type === 'integer' || shape.type === 'boolean') return readScalar(value, shape.type, path)
    }
    if (shape.type === 'list' && Array.isArray(value)) return readList(value, shape.item, path)
    if (shape.type === 'object' && isObject(value)) return readObject(value, shape, path)
    if (shape.type === 'labels' && isObject(value)) {
      const labels = Object.entries(value).map(([key, text]) => [key, read(text ?? '', TEXT, [...path, key])])
      return Object.fromEntries(labels)
    }
    const found = typeof value === 'string' ? 'text' : Array.isArray(value) ? 'a list' : 'a mapping'
    return report('error', path, `must be ${EXPECTED[shape.type]}, but is ${found}`)
  }

  return read(document.value, BUTANE, []) as ButaneConfig
}
