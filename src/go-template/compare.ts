import { TemplateFault } from './fault.ts'
import { integerOf, is, isPointer, readMember, typeOf, type Value } from './values.ts'

function incomparable(first: Value, second: Value): TemplateFault {
  return new TemplateFault(`cannot compare ${typeOf(first)} with ${typeOf(second)}`)
}

function isNil(value: Value): boolean {
  if (is(value, 'list')) return value.capacity === undefined
  if (is(value, 'map')) return value.entries.size === 0
  return value === undefined || is(value, 'nil')
}

function family(value: Value): string {
  if (isPointer(value)) return 'pointer'
  if (integerOf(value) !== undefined) return 'integer'
  return typeof value === 'object' ? value.kind : typeof value
}

function isComparable(value: Value): boolean {
  if (is(value, 'list') || is(value, 'map')) return false
  if (!is(value, 'struct') || value.type.startsWith('*')) return true
  return Object.keys(value.fields).every((name) => isComparable(readMember(value.fields, name)))
}

export function equal(first: Value, second: Value): boolean {
  if (first !== undefined && second !== undefined && family(first) !== family(second)) throw incomparable(first, second)
  if (isNil(first) || isNil(second)) return isNil(first) === isNil(second)
  if (!isComparable(second)) throw incomparable(first, second)
  if (is(first, 'complex') && is(second, 'complex')) {
    return first.real === second.real && first.imaginary === second.imaginary
  }
  if (is(first, 'struct') && is(second, 'struct') && family(first) === 'struct') {
    const same = (name: string): boolean => equal(readMember(first.fields, name), readMember(second.fields, name))
    return first.type === second.type && Object.keys(first.fields).every(same)
  }
  return (integerOf(first) ?? first) === (integerOf(second) ?? second)
}

export function less(first: Value, second: Value): boolean {
  const [left, right] = [integerOf(first) ?? first, integerOf(second) ?? second]
  if (typeof left === 'string' && typeof right === 'string') return left < right
  if (typeof left === 'bigint' && typeof right === 'bigint') return left < right
  if (typeof left === 'number' && typeof right === 'number') return left < right
  throw incomparable(first, second)
}
