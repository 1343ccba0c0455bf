import { parseAllDocuments, type Tags } from 'yaml'
import { InputError } from '../common/errors.ts'
import { asJson, isObject, textField } from '../common/json.ts'
import type { KubeObject } from '../kube-api/objects.ts'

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
  const options = { version: '1.1', logLevel: 'silent', customTags: withoutTimes } as const
  return parseAllDocuments(text, options).flatMap((document): unknown[] => {
    const [error] = document.errors
    if (error) throw fault(origin, `is not YAML at line ${error.linePos?.[0].line}`)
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
  const isTyped = (object: unknown): object is KubeObject =>
    [textField(object, 'apiVersion'), textField(object, 'kind')].every(Boolean)
  if (objects.length === 0) throw fault(origin, 'holds no object')
  if (objects.every(isTyped) && objects.every(({ metadata }) => textField(metadata, 'name'))) return objects
  throw fault(origin, 'holds a document without apiVersion, kind or metadata.name')
}
