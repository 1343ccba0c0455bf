// `--var`: configs as templates, in the language and with the limits of a machine's own.
import { machineSpec } from '../api/machine-schema.ts'
import { InputError } from '../common/errors.ts'
import { isTemplate, renderSkeleton } from '../go-template/as-data.ts'
import { filledInYaml } from '../go-template/as-yaml.ts'
import { stringMap, struct, type Value } from '../go-template/values.ts'
import { withoutAddedLineBreak } from './butane/last-line.ts'
import { documentsIn } from './documents.ts'
import type { Source } from './input.ts'
import { quote } from './spec/checker.ts'

/** The last value of a key wins. Errors quote no value, which may be a secret. */
export function parseVars(assignments: readonly string[]): Record<string, string> {
  const entries = assignments.map((text, index): [string, string] => {
    const equals = text.indexOf('=')
    if (equals > 0) return [text.slice(0, equals), text.slice(equals + 1)]
    throw new InputError('bad-flag', `--var number ${index + 1} is not KEY=VALUE`, { hint: 'write --var host=web1' })
  })
  const vars = Object.fromEntries(entries)
  const [issue] = machineSpec.shape.vars.safeParse(vars).error?.issues ?? []
  if (!issue) return vars
  if (issue.code === 'invalid_key') throw new InputError('bad-flag', `--var ${issue.issues[0]?.message}`)
  const key = issue.path.map((step) => ` ${quote(String(step))}`).join('')
  throw new InputError('bad-flag', `--var${key} ${issue.message}`)
}

export function templateDataOfVars(vars: Record<string, string>): Value {
  const values = stringMap(vars)
  return struct('the template data', { Vars: values }, { vars: values })
}

/** No value can add a key or a list entry. A text without `{{` is returned as it is. Throws an InputError. */
export function fillTemplate(source: Source, data: Value): Source {
  if (!isTemplate(source.text)) return source
  const skeleton = renderSkeleton(source.name, source.text, data)
  // Filling in rewrites a last block in quotes, so how it ends must be settled before.
  const isButane = documentsIn({ ...source, text: skeleton.text }, () => {}).at(-1)?.kind === 'butane'
  const text = isButane ? withoutAddedLineBreak(skeleton.text) : skeleton.text
  return { ...source, text: filledInYaml(source.name, { ...skeleton, text }, { inKeys: false }) }
}
