// Any property of a Redfish body may be absent, null or of another type.
import { isObject } from '../../common/json.ts'
import type { RedfishBody } from './service.ts'

export function fieldAt(body: unknown, ...path: string[]): unknown {
  const step = (value: unknown, key: string): unknown =>
    typeof value === 'object' && value !== null && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined
  return path.reduce(step, body)
}

export function textAt(body: unknown, ...path: string[]): string | undefined {
  const value = fieldAt(body, ...path)
  return (typeof value === 'string' && value.trim()) || undefined
}

export function objectAt(body: unknown, ...path: string[]): RedfishBody | undefined {
  const value = fieldAt(body, ...path)
  return isObject(value) ? value : undefined
}

export function listAt(body: unknown, ...path: string[]): unknown[] {
  const value = fieldAt(body, ...path)
  return Array.isArray(value) ? value : []
}

export function linkAt(body: unknown, ...path: string[]): string | undefined {
  return textAt(body, ...path, '@odata.id')
}
