// The Go values that a template can hold. Nothing else is reachable from one.
import { toBytes } from './bytes.ts'

/**
 * `undefined` is Go's absent value, `bigint` its int, `number` its float64, and `string` holds one character per byte.
 */
export type Value = undefined | boolean | string | bigint | number | Byte | Complex | List | Dict | Struct | NilPointer

/** What indexing a string gives. */
export interface Byte {
  kind: 'byte'
  type: 'uint8'
  value: bigint
}

export interface Complex {
  kind: 'complex'
  type: 'complex128'
  real: number
  imaginary: number
}

export interface List {
  kind: 'list'
  type: string
  items: Value[]
  /** `items` and whatever follows them in the list they were sliced from; absent from a nil list. */
  capacity?: Value[]
}

export interface Dict {
  kind: 'map'
  type: 'map[string]string'
  /** In key order. */
  entries: Map<string, string>
}

/** A function stands for a value that is built when first read. */
export type Members = Record<string, Value | (() => Value)>

/** A struct, or a pointer to one when `type` starts with `*`. */
export interface Struct {
  kind: 'struct'
  type: string
  fields: Members
  /** Methods without arguments, and fields promoted from an embedded struct: readable, but not printed. */
  extras: Members
}

export interface NilPointer {
  kind: 'nil'
  type: string
}

export function list(type: string, items: Value[]): List {
  return { kind: 'list', type, items, capacity: items.length > 0 ? items : undefined }
}

export function stringList(texts: string[] = []): List {
  return list('[]string', texts.map(toBytes))
}

export function stringMap(record: Record<string, string> = {}): Dict {
  const pairs = Object.entries(record).map(([key, text]) => [toBytes(key), toBytes(text)] as const)
  return { kind: 'map', type: 'map[string]string', entries: new Map(pairs.sort(([a], [b]) => (a < b ? -1 : 1))) }
}

export function struct(type: string, fields: Members, extras: Members = {}): Struct {
  return { kind: 'struct', type, fields, extras }
}

export function nilPointer(type: string): NilPointer {
  return { kind: 'nil', type }
}

export function is<Kind extends Extract<Value, object>['kind']>(
  value: Value,
  kind: Kind,
): value is Extract<Value, { kind: Kind }> {
  return typeof value === 'object' && value.kind === kind
}

/** The caller has checked that `name` is an own key of `members`. */
export function readMember(members: Members, name: string): Value {
  const member = members[name]
  return typeof member === 'function' ? (members[name] = member()) : member
}

export function isPointer(value: Value): value is Struct | NilPointer {
  return typeof value === 'object' && value.type.startsWith('*')
}

export function integerOf(value: Value): bigint | undefined {
  if (typeof value === 'bigint') return value
  return is(value, 'byte') ? value.value : undefined
}

const TYPE_NAMES: Record<string, string> = { undefined: '<nil>', boolean: 'bool', bigint: 'int', number: 'float64' }

export function typeOf(value: Value): string {
  return typeof value === 'object' ? value.type : (TYPE_NAMES[typeof value] ?? 'string')
}

export function isTrue(value: Value): boolean {
  if (typeof value !== 'object') return Boolean(value)
  switch (value.kind) {
    case 'byte':
      return value.value !== 0n
    case 'complex':
      return value.real !== 0 || value.imaginary !== 0
    case 'list':
      return value.items.length > 0
    case 'map':
      return value.entries.size > 0
    default:
      return value.kind === 'struct'
  }
}
