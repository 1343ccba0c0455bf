import { Composer, CST, isAlias, isMap, isNode, isScalar, isSeq, Lexer, LineCounter, Parser } from 'yaml'
import type { Scalar, ScalarTag, YAMLError, YAMLMap, YAMLSeq } from 'yaml'
import { isObject } from './json.ts'
import { fenceIn, unfenced } from './markdown.ts'

export const MAX_DEPTH = 64
const MAX_TOKENS = 5_000_000
/** In one list or mapping. */
const MAX_ENTRIES = 100_000
/** A text up to this length cannot reach the limit on tokens, so they are not counted. */
const SURELY_SMALL = 2 ** 18
/** Roughly characters, once every alias is written out. */
const MAX_EXPANDED_SIZE = 128 * 2 ** 20
const NODE_SIZE = 64
const MARKDOWN = 'this is Markdown; keep only the YAML that is between the fences'
const TAG_PREFIX = 'tag:yaml.org,2002:'
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/
/** Their scalars stay text like all others; the reader of a format asks `tagOf` what was meant. */
const STANDARD_TAGS: ScalarTag[] = ['int', 'float', 'bool', 'timestamp', 'binary', 'merge'].map((name) => ({
  tag: TAG_PREFIX + name,
  resolve: (text) => text,
}))

export type Path = readonly PropertyKey[]

export interface YamlDocument {
  value: unknown
  /** `file:line:column` of a field, or of the nearest enclosing one that exists. */
  locate: (path: Path) => string
  /** Whether the field is a scalar without quotes, `|`, `>` or tag: one that may stand for a number or a boolean. */
  isPlain: (path: Path) => boolean
  /** The tag of the scalar there, such as `int` for `!!int`. */
  tagOf: (path: Path) => string | undefined
  /** The bytes of a `!!binary` scalar. Its value is their reading as UTF-8, which loses any that are not. */
  bytesOf: (path: Path) => Buffer | undefined
}

/** A value and where it was written. Aliases and merged keys share the parts of their anchor. */
interface Field {
  value: unknown
  offset: number
  /** Levels of nesting below it. */
  height: number
  plain?: boolean
  tag?: string
  bytes?: Buffer
  children?: Map<PropertyKey, Field>
}

/** Ends the reading of a text at an offset. */
export class TextFault extends Error {
  readonly offset: number

  constructor(offset: number, message: string) {
    super(message)
    this.offset = offset
  }
}

/** Without the part of the library's message that quotes the text. */
export function syntaxFault({ pos, message }: YAMLError): TextFault {
  return new TextFault(pos[0], message.replace(/: .*/s, ''))
}

export function causeOf({ offset, message }: TextFault, text: string): string {
  if (/^\/[/*]/.test(text.slice(offset, offset + 2))) return 'JSON has no comments, and those of YAML start with #'
  // Text pasted from a web page looks right and fails obscurely.
  const isPasted = /^[^\n]*\u00a0/.test(text.slice(offset, offset + 1000))
  return isPasted ? `${message} (this line holds a non-breaking space)` : message
}

/** As messages show it, such as `spec.disks[0].name`. */
export function formatPath(path: Path): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step).slice(0, 100)}`))
  return steps.join('').replace(/^\./, '')
}

function offsetOf(node: unknown): number {
  return (isNode(node) && node.range?.[0]) || 0
}

function tooLong(offset: number): TextFault {
  return new TextFault(offset, `more than ${MAX_ENTRIES} entries in one list or mapping; split it`)
}

/** By the lexer alone, which keeps nothing. The parser would take ten seconds and gigabytes to reach the limits. */
function requireFewTokens(text: string, lines: LineCounter): void {
  const commas: number[] = []
  let [count, offset] = [0, 0]
  for (const lexeme of new Lexer().lex(text)) {
    // The lexer's own marks are not in the text.
    if (lexeme !== CST.SCALAR && lexeme !== CST.DOCUMENT && lexeme !== CST.FLOW_END) offset += lexeme.length
    if (lexeme === '[' || lexeme === '{') commas.push(0)
    else if (lexeme === ']' || lexeme === '}') commas.pop()
    else if (lexeme === ',') commas.push((commas.pop() ?? 0) + 1)
    if (++count <= MAX_TOKENS && (commas.at(-1) ?? 0) <= MAX_ENTRIES) continue
    for (let end = text.indexOf('\n'); end >= 0 && end < offset; end = text.indexOf('\n', end + 1))
      lines.addNewLine(end + 1)
    throw count > MAX_TOKENS ? new TextFault(offset, `more than ${MAX_TOKENS} tokens; split the file`) : tooLong(offset)
  }
}

/** Stops at the limits while parsing, before the recursive stages of the library see the document. */
function* boundedTokens(text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine)
  lines.addNewLine(0)
  if (text.length > SURELY_SMALL) requireFewTokens(text, lines)
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme)
    if (parser.stack.length > MAX_DEPTH) throw new TextFault(parser.offset, `nested deeper than ${MAX_DEPTH} levels`)
  }
  yield* parser.end()
}

function collection(value: unknown, offset: number, children: Map<PropertyKey, Field>): Field {
  if (children.size > MAX_ENTRIES) throw tooLong(offset)
  let height = 0
  for (const child of children.values()) height = Math.max(height, child.height + 1)
  // Aliases can nest a value deeper than its text is.
  if (height > MAX_DEPTH) throw new TextFault(offset, `nested deeper than ${MAX_DEPTH} levels`)
  return { value, offset, height, children }
}

function scalar({ value, type, tag }: Scalar, offset: number): Field {
  if (tag === undefined) return { value, offset, height: 0, plain: type === 'PLAIN' }
  if (tag !== `${TAG_PREFIX}binary`) return { value, offset, height: 0, tag: tag.replace(TAG_PREFIX, '') }
  const encoded = String(value).replace(/\s+/g, '')
  if (encoded.length % 4 !== 0 || !BASE64.test(encoded)) throw new TextFault(offset, 'a !!binary value must be base64')
  const bytes = Buffer.from(encoded, 'base64')
  return { value: bytes.toString(), offset, height: 0, tag: 'binary', bytes }
}

/** Not the library's `toJS`: its checks of keys and aliases take quadratic time, and it counts uses, not size. */
function toField(root: unknown, budget: { used: number }): Field {
  const anchors = new Map<string, { field: Field; size: number }>()

  function mapping({ items }: YAMLMap, offset: number): Field {
    const fields = new Map<string, Field>()
    const own = new Set<string>()
    for (const pair of items) {
      const { value: key, offset: at } = convert(pair.key, offsetOf(pair.key))
      if (typeof key !== 'string' || key === '__proto__') throw new TextFault(at, 'this cannot be used as a key')
      if (own.has(key)) throw new TextFault(at, `"${key}" appears twice; is a "---" line missing between documents?`)
      const field = convert(pair.value, at)
      if (key !== '<<') {
        own.add(key)
        fields.set(key, field)
        continue
      }
      for (const source of Array.isArray(field.value) ? (field.children?.values() ?? []) : [field]) {
        if (!isObject(source.value)) throw new TextFault(at, 'only mappings can be merged with <<')
        for (const [name, merged] of source.children ?? []) {
          if (!fields.has(String(name))) fields.set(String(name), merged)
        }
      }
    }
    const value: Record<string, unknown> = {}
    for (const [key, field] of fields) value[key] = field.value
    return collection(value, offset, fields)
  }

  function sequence({ items }: YAMLSeq, offset: number): Field {
    const fields = items.map((item) => convert(item, offsetOf(item) || offset))
    const values = fields.map(({ value }) => value)
    return collection(values, offset, new Map(fields.entries()))
  }

  function convert(node: unknown, offset: number): Field {
    if (isAlias(node)) {
      const anchor = anchors.get(node.source)
      if (!anchor) throw new TextFault(offsetOf(node), 'this alias has no anchor; quote a value that starts with *')
      budget.used += anchor.size
      if (budget.used > MAX_EXPANDED_SIZE) throw new TextFault(offsetOf(node), 'aliases expand to more than 128 MiB')
      return { ...anchor.field, offset }
    }
    if (!isScalar(node) && !isMap(node) && !isSeq(node)) return { value: null, offset, height: 0 }
    const before = budget.used
    const field = isMap(node) ? mapping(node, offset) : isSeq(node) ? sequence(node, offset) : scalar(node, offset)
    budget.used += NODE_SIZE + (typeof field.value === 'string' ? field.value.length : 0)
    if (node.anchor) anchors.set(node.anchor, { field, size: budget.used - before })
    return field
  }

  return convert(root, offsetOf(root))
}

function toDocument(root: Field, place: (offset: number) => string): YamlDocument {
  function find(path: Path, orNearest = false): Field | undefined {
    let field = root
    for (const step of path) {
      const child = field.children?.get(step)
      if (!child) return orNearest ? field : undefined
      field = child
    }
    return field
  }
  return {
    value: root.value,
    locate: (path) => place((find(path, true) ?? root).offset),
    isPlain: (path) => find(path)?.plain ?? false,
    tagOf: (path) => find(path)?.tag,
    bytesOf: (path) => find(path)?.bytes,
  }
}

/**
 * The documents of a YAML or JSON text, without the empty ones. Every scalar but null is the text that was written, so
 * a password `0123` or a version `1.30` is not turned into a number. Faults go to `onFault`, and quote no value.
 */
export function* yamlDocuments(given: string, file: string, onFault: (fault: string) => void): Generator<YamlDocument> {
  const text = unfenced(given, '---')
  const lines = new LineCounter()
  const place = (offset: number): string => `${file}:${lines.linePos(offset).line}:${lines.linePos(offset).col}`
  const composer = new Composer({
    schema: 'failsafe',
    customTags: ['null', ...STANDARD_TAGS],
    merge: false,
    resolveKnownTags: false,
    uniqueKeys: false,
  })
  const [budget, fence] = [{ used: 0 }, fenceIn(text)]
  const report = (error: unknown): void => {
    if (!(error instanceof TextFault)) throw error
    onFault(`${place(error.offset)}: ${causeOf(error, text)}`)
  }
  try {
    for (const { contents, errors, warnings } of composer.compose(boundedTokens(text, lines))) {
      try {
        const tag = warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED')
        if (errors[0] && fence >= 0) return report(new TextFault(fence, MARKDOWN))
        if (errors[0]) throw syntaxFault(errors[0])
        if (tag) throw new TextFault(tag.pos[0], 'this tag is not supported; quote a value that starts with !')
        const root = toField(contents, budget)
        if (root.value !== null) yield toDocument(root, place)
      } catch (error) {
        report(error)
      }
    }
  } catch (error) {
    report(error)
  }
}
