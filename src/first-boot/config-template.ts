// A config as a template. Its values are data: none can add a key, end a string or begin a command.
import { isScalar, parseAllDocuments, visit } from 'yaml'
import type { Machine } from '../api/machine-schema.ts'
import { InputError } from '../common/errors.ts'
import { filledIn, isTemplate, renderSkeleton, type Skeleton } from '../go-template/as-data.ts'
import type { Source } from '../ignition/input.ts'
import { templateDataOf } from '../store/profiles/template-data.ts'
import { isCloudConfig, isJinja, isUserData } from './user-data.ts'

/** Means the same to a shell whether it stands in quotes or not. */
const HARMLESS = /^[\w@%+=:,./-]*$/
/** What an author who wrote no quotes means as a number or a boolean. Of octal ones, only a file's mode. */
const TYPED = /^(?:0|[1-9]\d{0,14}|0[0-7]{3}|true|false)$/

/** YAML 1.1 ends a line at some characters that JSON leaves as they are. */
function quotedScalar(text: string): string {
  return JSON.stringify(text).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

/** Only the scalars that hold a value are written anew, so that all else reaches the machine as it is. */
function asYaml(name: string, skeleton: Skeleton): string {
  const { text } = skeleton
  let [output, copied] = ['', 0]
  for (const document of parseAllDocuments(text, { schema: 'failsafe', uniqueKeys: false, prettyErrors: false })) {
    const [error] = document.errors
    const line = error && text.slice(0, error.pos[0]).split('\n').length
    if (error)
      throw new InputError(
        'invalid-config',
        `${name}:${line}: is not valid YAML (${error.code.toLowerCase().replaceAll('_', ' ')})`,
      )
    visit(document, (_, node) => {
      if (!isScalar(node) || !node.range) return
      const [written, [start, end]] = [String(node.value), node.range]
      const value = filledIn(written, skeleton)
      if (value === written) return
      const ending = node.type?.startsWith('BLOCK') ? '\n' : ''
      output +=
        text.slice(copied, start) + (node.type === 'PLAIN' && TYPED.test(value) ? value : quotedScalar(value) + ending)
      copied = end
    })
  }
  return output + text.slice(copied)
}

/** Nothing tells what a script's quoting is at that place. */
function asScript(name: string, skeleton: Skeleton): string {
  if (skeleton.values.every(({ text, isShellQuoted }) => isShellQuoted || HARMLESS.test(text)))
    return filledIn(skeleton.text, skeleton)
  throw new InputError('template-error', `${name}: a value has characters that a shell would act on`, {
    hint: 'write it as {{ .Vars.NAME | shellQuote }}, with no quotes around it',
  })
}

/** Throws an InputError. */
export function renderConfig(machine: Machine, { name, text }: Source): Source {
  if (!isTemplate(text) || isJinja(text)) return { name, text }
  const skeleton = renderSkeleton(name, text, templateDataOf(machine))
  const isYaml = isCloudConfig(skeleton.text) || !isUserData(skeleton.text)
  return { name, text: isYaml ? asYaml(name, skeleton) : asScript(name, skeleton) }
}
