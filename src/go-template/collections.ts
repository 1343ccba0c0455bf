// The built-in functions len, index and slice.
import { TemplateFault } from './fault.ts'
import { integerOf, is, typeOf, type Value } from './values.ts'

function position(index: Value, highest: number, length: number): number {
  const integer = integerOf(index)
  if (integer === undefined) throw new TemplateFault(`an index must be an int, not ${typeOf(index)}`)
  if (integer < 0 || integer > highest) throw new TemplateFault(`index ${integer} is out of range for length ${length}`)
  return Number(integer)
}

export function lengthOf(value: Value): number {
  if (typeof value === 'string') return value.length
  if (is(value, 'list')) return value.items.length
  if (is(value, 'map')) return value.entries.size
  throw new TemplateFault(`${typeOf(value)} has no length`)
}

function element(collection: Value, key: Value): Value {
  if (is(collection, 'map')) {
    if (typeof key !== 'string') throw new TemplateFault(`a key must be a string, not ${typeOf(key)}`)
    return collection.entries.get(key) ?? ''
  }
  if (typeof collection !== 'string' && !is(collection, 'list')) {
    throw new TemplateFault(`cannot index ${typeOf(collection)}`)
  }
  const length = lengthOf(collection)
  const at = position(key, length - 1, length)
  if (typeof collection !== 'string') return collection.items[at]
  return { kind: 'byte', type: 'uint8', value: BigInt(collection.charCodeAt(at)) }
}

export function index([collection, ...keys]: Value[]): Value {
  if (collection === undefined) throw new TemplateFault('cannot index nil')
  return keys.reduce(element, collection)
}

export function slice([whole, ...bounds]: Value[]): Value {
  if (typeof whole !== 'string' && !is(whole, 'list')) throw new TemplateFault(`cannot slice ${typeOf(whole)}`)
  if (bounds.length > (typeof whole === 'string' ? 2 : 3)) throw new TemplateFault('slice has too many indexes')
  const length = lengthOf(whole)
  const capacity = typeof whole === 'string' ? length : (whole.capacity?.length ?? 0)
  const [start = 0, end = length, limit = capacity] = bounds.map((bound) => position(bound, capacity, length))
  if (start > end || end > limit) throw new TemplateFault('the indexes of slice are out of order')
  if (typeof whole === 'string') return whole.slice(start, end)
  return { ...whole, items: whole.capacity?.slice(start, end) ?? [], capacity: whole.capacity?.slice(start, limit) }
}
