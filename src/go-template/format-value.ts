// Any value as Go's fmt package prints it.
import { type Directive, formatFloat, formatInteger, formatString, pad } from './format-scalar.ts'
import { joinLimited } from './limits.ts'
import { is, readMember, typeOf, type Value } from './values.ts'

export const PLAIN: Directive = { verb: 'v' }

function formatComposite(value: Extract<Value, object>, directive: Directive): string | undefined {
  const { verb, goSyntax, fieldNames } = directive
  const format = (part: Value): string => formatValue(part, directive)
  const separator = goSyntax ? ', ' : ' '
  switch (value.kind) {
    case 'byte':
      return formatInteger(value.value, goSyntax ? { ...directive, verb: 'x', sharp: true } : directive)
    case 'complex': {
      const real = formatFloat(value.real, directive)
      return real && `(${real}${formatFloat(value.imaginary, { ...directive, plus: true })}i)`
    }
    case 'nil':
      if (verb === 'v') return goSyntax ? `(${value.type})(nil)` : pad('<nil>', directive)
      return 'bodxX'.includes(verb) ? formatInteger(0n, directive) : undefined
    case 'list': {
      const items = joinLimited(value.items, separator, format)
      if (!goSyntax) return `[${items}]`
      return value.type + (value.capacity ? `{${items}}` : '(nil)')
    }
    case 'map': {
      const pairs = joinLimited([...value.entries], separator, ([key, item]) => `${format(key)}:${format(item)}`)
      if (!goSyntax) return `map[${pairs}]`
      return value.type + (value.entries.size > 0 ? `{${pairs}}` : '(nil)')
    }
    case 'struct': {
      const fields = joinLimited(Object.keys(value.fields), separator, (name) => {
        return (goSyntax || fieldNames ? `${name}:` : '') + format(readMember(value.fields, name))
      })
      return `${value.type.startsWith('*') ? '&' : ''}${goSyntax ? value.type.replace('*', '') : ''}{${fields}}`
    }
  }
}

function formatIfVerbFits(value: Value, directive: Directive): string | undefined {
  const { verb } = directive
  if (verb === 'T' && value !== undefined) return formatString(typeOf(value), { ...directive, verb: 's' })
  if (verb === 'p' || verb === 'w') return undefined
  switch (typeof value) {
    case 'undefined':
      return 'vT'.includes(verb) ? pad('<nil>', directive) : undefined
    case 'boolean':
      return 'vt'.includes(verb) ? pad(String(value), directive) : undefined
    case 'string':
      return formatString(value, directive)
    case 'bigint':
      return formatInteger(value, directive)
    case 'number':
      return formatFloat(value, directive)
    default:
      return formatComposite(value, directive)
  }
}

/** The `int=5` of Go's complaints, such as `%!s(int=5)`. */
export function typeAndValue(value: Value, directive: Directive): string {
  return value === undefined ? '<nil>' : `${typeOf(value)}=${formatValue(value, { ...directive, verb: 'v' })}`
}

export function formatValue(value: Value, directive: Directive): string {
  return formatIfVerbFits(value, directive) ?? `%!${directive.verb}(${typeAndValue(value, directive)})`
}

export function sprint(values: Value[]): string {
  return joinLimited(values, '', (value, index) => {
    const spaced = index > 0 && typeof value !== 'string' && typeof values[index - 1] !== 'string'
    return (spaced ? ' ' : '') + formatValue(value, PLAIN)
  })
}

export function sprintln(values: Value[]): string {
  return `${joinLimited(values, ' ', (value) => formatValue(value, PLAIN))}\n`
}

/** Actions and escapers, unlike print, follow a pointer and name the absent value. */
export function printable(value: Value): Value {
  return is(value, 'struct') ? { ...value, type: value.type.replace('*', '') } : (value ?? '<no value>')
}

/** What `{{ value }}` writes. */
export function display(value: Value): string {
  return typeof value === 'string' ? value : formatValue(printable(value), PLAIN)
}
