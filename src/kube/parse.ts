import { parseAllDocuments, type Tags } from 'yaml'
import { InputError } from '../common/errors.ts'
import { asJson, isObject, textField } from '../common/json.ts'
import { causeOf, syntaxFault } from '../common/yaml-documents.ts'
import type { KubeObject } from './objects.ts'

const MAX_ALIASES = 10_000

/** Kubernetes reads YAML 1.1, but leaves dates and numbers with colons as text. */
function withoutTimes(tags: Tags): Tags {
  return tags.filter((tag) => typeof tag === 'string' || !(tag.tag.endsWith(':timestamp') || tag.format === 'TIME'))
}

function fault(origin: string, what: string): InputError {
  return new InputError('bad-manifest', `${origin} ${what}`, {
    hint: 'give a manifest that "kubectl apply -f" would take',
  })
}

/** The documents that are not empty, as kubectl would read them. Fails with `bad-manifest`, quoting nothing. */
export function parseKubernetesYaml(text: string, origin: string): unknown[] {
  const options = { version: '1.1', logLevel: 'silent', prettyErrors: false, customTags: withoutTimes } as const
  return parseAllDocuments(text, options).flatMap((document): unknown[] => {
    const [error] = document.errors
    if (error) {
      const line = text.slice(0, error.pos[0]).split('\n').length
      throw fault(origin, `is not YAML at line ${line}: ${causeOf(syntaxFault(error), text)}`)
    }
    try {
      // By way of JSON, which refuses an alias that holds itself.
      const value: unknown = asJson(document.toJS({ maxAliasCount: MAX_ALIASES }) ?? null)
      return value === null ? [] : [value]
    } catch {
      throw fault(origin, 'has an alias that cannot be resolved, or too many')
    }
  })
}

/** Lists are unpacked. */
export function parseObjects(text: string, origin: string): KubeObject[] {
  const objects = parseKubernetesYaml(text, origin).flatMap((value) =>
    isObject(value) && Array.isArray(value.items) ? (value.items as unknown[]) : value,
  )
  if (objects.length === 0) throw fault(origin, 'holds no object')
  for (const [index, object] of objects.entries()) {
    const name = isObject(object) && textField(object.metadata, 'name')
    const missing = ['apiVersion', 'kind'].find((field) => !textField(object, field)) ?? (!name && 'metadata.name')
    if (missing) throw fault(origin, `has no ${missing} in object ${index + 1}`)
  }
  return objects as KubeObject[]
}
