import { OperatorError } from '../common/errors.ts'
import { countRunes } from './bytes.ts'
import { type Emit, evaluate } from './evaluator.ts'
import { TemplateFault } from './fault.ts'
import { MAX_TEMPLATE_BYTES } from './limits.ts'
import { parse } from './parser.ts'
import type { Template } from './syntax.ts'
import type { Value } from './values.ts'

const MAX_CACHED_TEMPLATES = 256
const MAX_CACHED_BYTES = 2 * MAX_TEMPLATE_BYTES

/** By content, so that an edited file is never stale. The least recently used comes first. */
const cache = new Map<string, Template>()
let cachedBytes = 0

function parseCached(source: string): Template {
  const template = cache.get(source) ?? parse(source)
  if (!cache.delete(source)) cachedBytes += source.length
  cache.set(source, template)
  for (const oldest of cache.keys()) {
    if (cache.size <= MAX_CACHED_TEMPLATES && cachedBytes <= MAX_CACHED_BYTES) break
    cache.delete(oldest)
    cachedBytes -= oldest.length
  }
  return template
}

function lineAndColumn(source: string, offset: number): string {
  const lines = source.slice(0, offset).split('\n')
  return `${lines.length}:${countRunes(lines.at(-1) ?? '') + 1}`
}

export function checkTemplateSize(name: string, bytes: number): void {
  if (bytes <= MAX_TEMPLATE_BYTES) return
  const message = `${name}: ${bytes} bytes is beyond the limit of ${MAX_TEMPLATE_BYTES} for a template`
  throw new OperatorError('template-error', message, { hint: 'move the bulk into a file that is not a .tmpl' })
}

/** The whole file, or an OperatorError `template-error` that starts with `name:line:column`. */
export function renderTemplate(name: string, source: Buffer, data: Value, emit?: Emit): Buffer {
  checkTemplateSize(name, source.length)
  const bytes = source.toString('latin1')
  try {
    return Buffer.from(evaluate(parseCached(bytes), data, emit), 'latin1')
  } catch (error) {
    if (!(error instanceof TemplateFault)) throw error
    const message = `${name}:${lineAndColumn(bytes, error.offset ?? 0)}: ${error.message}`
    throw new OperatorError('template-error', message, { hint: error.hint })
  }
}
