import type { Config } from '../config.ts'
import { CONFIG, type Field, type Fields } from './fields.ts'

/** The value with its keys in the table's order and without empty objects and lists; nothing if nothing is left. */
export function canonical(value: unknown, field: Field): unknown {
  if (value === undefined) return undefined
  if (field.type === 'list') {
    const entries = (value as unknown[])
      .map((entry) => canonical(entry, field.item))
      .filter((entry) => entry !== undefined)
    return entries.length > 0 ? entries : undefined
  }
  if (field.type !== 'object') return field.omitZero && value === 0 ? undefined : value
  let result: Fields | undefined
  for (const name in field.fields) {
    const member = canonical((value as Fields)[name], field.fields[name] as Field)
    if (member !== undefined) (result ??= {})[name] = member
  }
  return result
}

/** JSON without a final newline. Equal configs give equal text. */
export function serializeConfig(config: Config, { pretty = false }: { pretty?: boolean } = {}): string {
  return JSON.stringify(canonical(config, CONFIG), undefined, pretty ? 2 : undefined)
}
