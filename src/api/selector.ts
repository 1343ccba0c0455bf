import { InputError } from '../common/errors.ts'
import { isLabelKey, isLabelValue, quoted } from './names.ts'

type Labels = Record<string, string>

export type Selector = (labels: Labels | undefined) => boolean

export interface LabelExpression {
  key: string
  operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist'
  values?: string[]
}

/** A selector as a resource holds it. */
export interface LabelSelector {
  matchLabels?: Labels
  matchExpressions?: LabelExpression[]
}

/** Only the text form can compare numbers. */
type Requirement = LabelExpression | { key: string; operator: '<' | '>'; values: [string]; isNumeric: true }

const MAX_LENGTH = 16_384
const EXISTENCE = /^(!?) ?([\w./-]+)$/
const COMPARISON = /^([\w./-]+) ?(==|=|!=|<|>) ?([\w.-]*)$/
const MEMBERSHIP = /^([\w./-]+) (in|notin) ?\(([^()]*)\)$/

function parseRequirement(text: string): Requirement | undefined {
  const [, negated, name] = EXISTENCE.exec(text) ?? []
  if (name) return { key: name, operator: negated ? 'DoesNotExist' : 'Exists' }
  const [, key, operator = '', operand = ''] = COMPARISON.exec(text) ?? MEMBERSHIP.exec(text) ?? []
  if (!key) return undefined
  if (operator === '<' || operator === '>')
    return /^\d+$/.test(operand) ? { key, operator, values: [operand], isNumeric: true } : undefined
  const values = operand.split(',').map((value) => value.trim())
  return { key, operator: operator === '!=' || operator === 'notin' ? 'NotIn' : 'In', values }
}

function parseRequirements(text: string): Requirement[] {
  const refuse = (fault: string): InputError =>
    new InputError('bad-selector', `selector ${quoted(text)} ${fault}`, {
      hint: 'join terms such as rack=a, rack!=a, "rack in (a,b)", "rack notin (a,b)", gpu or !gpu with commas',
    })
  if (text.trim() === '') throw refuse('is empty')
  if (text.length > MAX_LENGTH) throw refuse(`is longer than ${MAX_LENGTH} characters`)
  const terms = text.replace(/\s+/g, ' ').split(/,(?![^()]*\))/)
  return terms.map((term) => {
    const requirement = parseRequirement(term.trim())
    if (requirement && isLabelKey(requirement.key) && (requirement.values ?? []).every(isLabelValue)) return requirement
    throw refuse(`has an invalid term ${quoted(term.trim())}`)
  })
}

function meets(labels: Labels, term: Requirement): boolean {
  const value = Object.hasOwn(labels, term.key) ? labels[term.key] : undefined
  if ('isNumeric' in term) {
    if (value === undefined || !/^\d+$/.test(value)) return false
    return term.operator === '<' ? BigInt(value) < BigInt(term.values[0]) : BigInt(value) > BigInt(term.values[0])
  }
  if (term.operator === 'Exists') return value !== undefined
  if (term.operator === 'DoesNotExist') return value === undefined
  return (value !== undefined && (term.values ?? []).includes(value)) === (term.operator === 'In')
}

function expressionsOf({ matchLabels = {}, matchExpressions = [] }: LabelSelector): LabelExpression[] {
  const equal = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In' as const, values: [value] }))
  return [...equal, ...matchExpressions]
}

/** Kubernetes' label selector syntax. An empty one is refused: an unset shell variable must not select everything. */
export function parseSelector(text: string): Selector {
  const requirements = parseRequirements(text)
  return (labels = {}) => requirements.every((term) => meets(labels, term))
}

/** Unlike in Kubernetes, an empty selector matches nothing: a slip must not power off every machine. */
export function matchesLabelSelector(selector: LabelSelector, labels: Labels | undefined): boolean {
  const expressions = expressionsOf(selector)
  return expressions.length > 0 && expressions.every((term) => meets(labels ?? {}, term))
}

/** The object form of what `-l` takes. */
export function toLabelSelector(text: string): LabelSelector {
  const equal = new Map<string, string>()
  const others: LabelExpression[] = []
  for (const term of parseRequirements(text)) {
    if ('isNumeric' in term) {
      throw new InputError('bad-selector', `selector ${quoted(text)} uses "${term.operator}", which cannot be stored`, {
        hint: `list the values instead, as in "${term.key} in (1,2)"`,
      })
    }
    const only = term.operator === 'In' && term.values?.length === 1 ? term.values[0] : undefined
    if (only !== undefined && !equal.has(term.key)) equal.set(term.key, only)
    else others.push(term)
  }
  return {
    ...(equal.size > 0 && { matchLabels: Object.fromEntries(equal) }),
    ...(others.length > 0 && { matchExpressions: others }),
  }
}

/** The reverse of `toLabelSelector`. */
export function formatLabelSelector(selector: LabelSelector): string {
  const terms = expressionsOf(selector).map(({ key, operator, values = [] }) => {
    if (operator === 'Exists') return key
    if (operator === 'DoesNotExist') return `!${key}`
    if (values.length === 1) return `${key}${operator === 'In' ? '=' : '!='}${values.join()}`
    return `${key} ${operator.toLowerCase()} (${values.join()})`
  })
  return terms.join()
}
