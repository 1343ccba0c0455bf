// Kubernetes reads YAML 1.1: a scalar's type comes from its spelling, not from the field that it is in.
import { isObject } from '../../common/json.ts'
import { type YamlDocument } from '../../common/yaml-documents.ts'
import type { TypedDocument } from '../json-document.ts'

const TRUE = /^(?:y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/
const FALSE = /^(?:n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/
const PREFIXED = /^0(?:[xX][\da-fA-F]+|[oO][0-7]+|[bB][01]+)$/
const DECIMAL = /^(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?$/
const TYPED_TAGS = new Set<unknown>(['int', 'float', 'bool'])

function resolve(text: string): unknown {
  if (TRUE.test(text)) return true
  if (FALSE.test(text)) return false
  if (!/^[-+.\d]/.test(text)) return text
  const digits = text.replace(/^[-+]|_/g, '')
  const sign = text.startsWith('-') ? -1 : 1
  if (/^0[0-7]+$/.test(digits)) return sign * Number.parseInt(digits, 8)
  return PREFIXED.test(digits) || DECIMAL.test(digits) ? sign * Number(digits) : text
}

/** Whether Kubernetes reads this as text even without quotes. */
export function staysText(text: string): boolean {
  return resolve(text) === text
}

export function asKubernetesReads(document: YamlDocument): TypedDocument {
  const path: PropertyKey[] = []

  function child(step: PropertyKey, value: unknown): unknown {
    path.push(step)
    const result = convert(value)
    path.pop()
    return result
  }

  function convert(value: unknown): unknown {
    if (Array.isArray(value)) return value.map((item, index) => child(index, item))
    if (isObject(value)) return Object.fromEntries(Object.keys(value).map((key) => [key, child(key, value[key])]))
    if (typeof value !== 'string') return value
    return document.isPlain(path) || TYPED_TAGS.has(document.tagOf(path)) ? resolve(value) : value
  }

  return { value: convert(document.value), locate: document.locate }
}
