import { Composer, type CST, isAlias, isMap, isNode, isScalar, isSeq, Lexer, LineCounter, Parser } from 'yaml'
import type { YAMLMap } from 'yaml'

const MAX_DEPTH = 64
const MAX_TOKENS = 5_000_000
/** Roughly characters, once every alias is written out. */
const MAX_EXPANDED_SIZE = 128 * 2 ** 20
const NODE_SIZE = 8

export type Path = readonly PropertyKey[]

export interface YamlDocument {
  value: unknown
  /** `file:line:column` of a field, or of the nearest enclosing one that exists. */
  locate(path: Path): string
}

class Fault extends Error {
  readonly offset: number

  constructor(offset: number, message: string) {
    super(message)
    this.offset = offset
  }
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

function offsetOf(node: unknown): number {
  return (isNode(node) && node.range?.[0]) || 0
}

/** Stops at the limits while parsing, before the recursive stages of the library see the document. */
function* boundedTokens(text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine)
  lines.addNewLine(0)
  let count = 0
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme)
    if (parser.stack.length > MAX_DEPTH) throw new Fault(parser.offset, `nested deeper than ${MAX_DEPTH} levels`)
    if (++count > MAX_TOKENS) throw new Fault(parser.offset, `more than ${MAX_TOKENS} tokens; split the file`)
  }
  yield* parser.end()
}

/** Not the library's `toJS`: its checks of keys and aliases take quadratic time, and it counts uses, not size. */
function toValue(root: unknown, budget: { used: number }): unknown {
  const anchors = new Map<string, { value: unknown; size: number }>()

  function mapping({ items }: YAMLMap): Record<string, unknown> {
    const own = new Map<string, unknown>()
    const merged = new Map<string, unknown>()
    for (const pair of items) {
      const key = convert(pair.key)
      const at = offsetOf(pair.key)
      if (typeof key !== 'string' || key === '__proto__') throw new Fault(at, 'this cannot be used as a key')
      if (own.has(key)) throw new Fault(at, `"${key}" appears twice; is a "---" line missing between documents?`)
      const value = convert(pair.value)
      if (key !== '<<') own.set(key, value)
      for (const source of key === '<<' ? [value].flat() : []) {
        if (!isMapping(source)) throw new Fault(at, 'only mappings can be merged with <<')
        for (const [name, field] of Object.entries(source)) if (!merged.has(name)) merged.set(name, field)
      }
    }
    return Object.fromEntries([...merged, ...own])
  }

  function convert(node: unknown): unknown {
    if (isAlias(node)) {
      const anchor = anchors.get(node.source)
      if (!anchor) throw new Fault(offsetOf(node), 'this alias has no anchor; quote a value that starts with *')
      budget.used += anchor.size
      if (budget.used > MAX_EXPANDED_SIZE) throw new Fault(offsetOf(node), 'aliases expand to more than 128 MiB')
      return anchor.value
    }
    if (!isScalar(node) && !isMap(node) && !isSeq(node)) return null
    const before = budget.used
    const value: unknown = isMap(node) ? mapping(node) : isSeq(node) ? node.items.map(convert) : node.value
    budget.used += NODE_SIZE + (typeof value === 'string' ? value.length : 0)
    if (node.anchor) anchors.set(node.anchor, { value, size: budget.used - before })
    return value
  }

  return convert(root)
}

function find(node: unknown, [step, ...rest]: Path): number | undefined {
  if (isSeq(node) && typeof step === 'number') return find(node.items[step], rest) ?? offsetOf(node.items[step] ?? node)
  const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined
  return pair && (find(pair.value, rest) ?? offsetOf(pair.key))
}

/**
 * The documents of a YAML or JSON text, without the empty ones. Every scalar but null is the text that was written, so
 * a password `0123` or a version `1.30` is not turned into a number. Faults go to `onFault`, and quote no value.
 */
export function* yamlDocuments(text: string, file: string, onFault: (fault: string) => void): Generator<YamlDocument> {
  const lines = new LineCounter()
  const place = (offset: number): string => `${file}:${lines.linePos(offset).line}:${lines.linePos(offset).col}`
  const composer = new Composer({ schema: 'failsafe', customTags: ['null'], uniqueKeys: false })
  const budget = { used: 0 }
  const report = (error: unknown): void => {
    if (!(error instanceof Fault)) throw error
    // Text pasted from a web page looks right and fails obscurely.
    const pasted = /^[^\n]*\u00a0/.test(text.slice(error.offset, error.offset + 1000))
    onFault(`${place(error.offset)}: ${error.message}${pasted ? ' (this line holds a non-breaking space)' : ''}`)
  }
  try {
    for (const { contents, errors, warnings } of composer.compose(boundedTokens(text, lines))) {
      try {
        const tag = warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED')
        if (errors[0]) throw new Fault(errors[0].pos[0], errors[0].message.replace(/: .*/s, ''))
        if (tag) throw new Fault(tag.pos[0], 'tags are not supported; quote a value that starts with !')
        const value = toValue(contents, budget)
        if (value !== null) yield { value, locate: (path) => place(find(contents, path) ?? offsetOf(contents)) }
      } catch (error) {
        report(error)
      }
    }
  } catch (error) {
    report(error)
  }
}
