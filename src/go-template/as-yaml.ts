// Puts a skeleton's values into YAML or JSON, each inside the scalar where it stands.
import { isScalar, parseAllDocuments, visit } from 'yaml'
import { InputError } from '../common/errors.ts'
import { filledIn, type Skeleton } from './as-data.ts'

/** What an author who wrote no quotes means as a number or a boolean. Of octal ones, only a file's mode. */
const TYPED = /^(?:0|[1-9]\d{0,14}|0[0-7]{3}|true|false)$/

/** YAML 1.1 ends a line at some characters that JSON leaves as they are. */
function quotedScalar(text: string): string {
  return JSON.stringify(text).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

/** Only the scalars that hold a value are written anew, and every line keeps its number. Throws an InputError. */
export function filledInYaml(name: string, skeleton: Skeleton, { inKeys }: { inKeys: boolean }): string {
  const { text } = skeleton
  const lineAt = (offset: number): string => `${name}:${text.slice(0, offset).split('\n').length}`
  let [output, copied] = ['', 0]
  for (const document of parseAllDocuments(text, { schema: 'failsafe', uniqueKeys: false, prettyErrors: false })) {
    const [error] = document.errors
    if (error) {
      const cause = error.code.toLowerCase().replaceAll('_', ' ')
      throw new InputError('invalid-config', `${lineAt(error.pos[0])}: is not valid YAML (${cause})`)
    }
    visit(document, (role, node) => {
      if (!isScalar(node) || !node.range) return
      const [written, [start, end]] = [String(node.value), node.range]
      const value = filledIn(written, skeleton)
      if (value === written) return
      if (role === 'key' && !inKeys) {
        throw new InputError('template-error', `${lineAt(start)}: a value cannot be a key`, {
          hint: 'write the key out, and choose between keys with {{ if }}',
        })
      }
      const scalar = node.type === 'PLAIN' && TYPED.test(value) ? value : quotedScalar(value)
      const lineBreaks = text.slice(start, end).match(/\n */g) ?? []
      output += text.slice(copied, start) + scalar + lineBreaks.join('')
      copied = end
    })
  }
  return output + text.slice(copied)
}
