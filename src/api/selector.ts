import { InputError } from '../common/errors.ts'
import { isLabelKey, isLabelValue, quoted } from './names.ts'

export type Selector = (labels: Record<string, string> | undefined) => boolean

interface Requirement {
  key: string
  values: string[]
  accepts(value: string | undefined): boolean
}

const MAX_LENGTH = 16_384
const EXISTENCE = /^(!?) ?([\w./-]+)$/
const COMPARISON = /^([\w./-]+) ?(==|=|!=|<|>) ?([\w.-]*)$/
const MEMBERSHIP = /^([\w./-]+) (in|notin) ?\(([^()]*)\)$/

function parseRequirement(text: string): Requirement | undefined {
  const [, negated, name] = EXISTENCE.exec(text) ?? []
  if (name) return { key: name, values: [], accepts: (value) => (value === undefined) === (negated === '!') }
  const [, key, operator = '', operand = ''] = COMPARISON.exec(text) ?? MEMBERSHIP.exec(text) ?? []
  if (!key) return undefined
  const values = operand.split(',').map((value) => value.trim())
  if (operator === '<' || operator === '>') {
    if (!/^\d+$/.test(operand)) return undefined
    const compare = (value: bigint): boolean => (operator === '<' ? value < BigInt(operand) : value > BigInt(operand))
    return { key, values, accepts: (value = '') => /^\d+$/.test(value) && compare(BigInt(value)) }
  }
  const excludes = operator === '!=' || operator === 'notin'
  return { key, values, accepts: (value) => (value !== undefined && values.includes(value)) !== excludes }
}

/** Kubernetes' label selector syntax. An empty one is refused: an unset shell variable must not select everything. */
export function parseSelector(text: string): Selector {
  const refuse = (fault: string): InputError =>
    new InputError('bad-selector', `selector ${quoted(text)} ${fault}`, {
      hint: 'join terms such as rack=a, rack!=a, "rack in (a,b)", "rack notin (a,b)", gpu or !gpu with commas',
    })
  if (text.trim() === '') throw refuse('is empty')
  if (text.length > MAX_LENGTH) throw refuse(`is longer than ${MAX_LENGTH} characters`)
  const terms = text.replace(/\s+/g, ' ').split(/,(?![^()]*\))/)
  const requirements = terms.map((term) => {
    const requirement = parseRequirement(term.trim())
    if (requirement && isLabelKey(requirement.key) && requirement.values.every(isLabelValue)) return requirement
    throw refuse(`has an invalid term ${quoted(term.trim())}`)
  })
  return (labels = {}) =>
    requirements.every((term) => term.accepts(Object.hasOwn(labels, term.key) ? labels[term.key] : undefined))
}
