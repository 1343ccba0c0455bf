import { readFileSync } from 'node:fs'
import { packagePath } from '../common/package-files.ts'
import { toBytes } from './bytes.ts'
import { renderTemplate } from './render.ts'
import { list, struct, type Value } from './values.ts'

export type TemplateData = undefined | boolean | number | string | TemplateData[] | { [field: string]: TemplateData }

function toValue(data: TemplateData): Value {
  if (typeof data === 'string') return toBytes(data)
  if (typeof data === 'number') return BigInt(data)
  if (typeof data !== 'object') return data
  if (Array.isArray(data)) {
    return list(data.every((item) => typeof item === 'string') ? '[]string' : '[]interface {}', data.map(toValue))
  }
  return struct('data', Object.fromEntries(Object.entries(data).map(([field, value]) => [field, toValue(value)])))
}

/** Renders a file of this package's templates/ folder. A field that `data` lacks is an error. */
export function renderPackageTemplate(name: string, data: TemplateData): string {
  return renderTemplate(name, readFileSync(packagePath('templates', name)), toValue(data)).toString()
}
