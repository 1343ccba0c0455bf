// Cuts a template into text and the tokens of its actions. Comments and trimmed space end here.
import { fromBytes } from './bytes.ts'
import { excerpt } from './escape.ts'
import { TemplateFault } from './fault.ts'

type Punctuation = '{{' | '}}' | '(' | ')' | '|' | ',' | '=' | ':=' | '.'
export type TokenKind = Punctuation | 'text' | 'word' | 'field' | 'variable' | 'string' | 'character' | 'number' | 'eof'

export interface Token {
  kind: TokenKind
  text: string
  offset: number
  /** `f .A` is a call, and `f.A` a field of its result. */
  afterSpace: boolean
}

const SPACE = ' \t\r\n'
const SPACES = /[ \t\r\n]*/y
const OPEN_TRIMMING = /\{\{-[ \t\r\n]/y
const CLOSE = /\}\}|[ \t\r\n]-\}\}/y
const PUNCTUATION = /:=|[()|,=]/y
const NAME = /[.$]?[\w\x80-\xff]*/y
const AFTER_NAME = /[ \t\r\n.,|:()]|\}\}|$/y
const NUMBER_START = /[-+\d]|\.\d/y
const UNSIGNED = [
  String.raw`0[xX][\da-fA-F_]*(?:\.[\da-fA-F_]*)?(?:[pP][-+]?[\d_]*)?`,
  String.raw`[\w]*(?:\.\w*)?(?:(?<=[eE])[-+]\w*)?`,
].join('|')
const NUMBER = new RegExp(`[-+]?(?:${UNSIGNED})\\w*(?:[-+](?:${UNSIGNED})\\w*)?`, 'y')

function matchAt(pattern: RegExp, source: string, offset: number): string | undefined {
  pattern.lastIndex = offset
  return pattern.exec(source)?.[0]
}

function trimEnd(text: string): string {
  let end = text.length
  while (end > 0 && SPACE.includes(text.charAt(end - 1))) end--
  return text.slice(0, end)
}

function skipSpace(source: string, offset: number): number {
  return offset + (matchAt(SPACES, source, offset)?.length ?? 0)
}

/** Where text resumes, if an action closes at `offset`. */
function afterClose(source: string, offset: number): number | undefined {
  const close = matchAt(CLOSE, source, offset)
  if (close === undefined) return undefined
  return close === '}}' ? offset + 2 : skipSpace(source, offset + close.length)
}

function readQuoted(source: string, start: number): string {
  const mark = source[start]
  for (let offset = start + 1; offset < source.length; offset++) {
    if (source[offset] === mark) return source.slice(start, offset + 1)
    if (mark === '`') continue
    if (source[offset] === '\\') offset++
    if (source[offset] === '\n') break
  }
  throw new TemplateFault(`this ${mark} is never closed`, start)
}

function readToken(source: string, offset: number): [TokenKind, string] {
  const first = source.charAt(offset)
  if ('"`\''.includes(first)) return [first === "'" ? 'character' : 'string', readQuoted(source, offset)]
  const punctuation = matchAt(PUNCTUATION, source, offset)
  if (punctuation) return [punctuation as Punctuation, punctuation]
  if (matchAt(NUMBER_START, source, offset)) return ['number', matchAt(NUMBER, source, offset) ?? first]

  const name = matchAt(NAME, source, offset) ?? ''
  const end = offset + name.length
  if (name === '' || matchAt(AFTER_NAME, source, end) === undefined) {
    const hint = first === '.' && source[end] === '-' ? 'read such a key with index, as in index .Map "a-b"' : undefined
    throw new TemplateFault(`unexpected ${excerpt(source.charAt(end))} in an action`, end, hint)
  }
  if (/[^\p{L}\p{Nd}_.$]/u.test(fromBytes(name))) throw new TemplateFault(`${excerpt(name)} is not a name`, offset)
  if (first === '.') return [name === '.' ? '.' : 'field', name]
  return [first === '$' ? 'variable' : 'word', name]
}

function skipComment(source: string, start: number): number {
  const end = source.indexOf('*/', start + 2)
  if (end < 0) throw new TemplateFault('this comment is never closed', start)
  const resume = afterClose(source, end + 2)
  if (resume === undefined) throw new TemplateFault('a comment must end directly before }}', end)
  return resume
}

function readAction(source: string, open: number, start: number, tokens: Token[]): number {
  tokens.push({ kind: '{{', text: '{{', offset: open, afterSpace: false })
  let afterSpace = false
  for (let offset = start; offset < source.length;) {
    const resume = afterClose(source, offset)
    if (resume !== undefined) {
      tokens.push({ kind: '}}', text: '}}', offset, afterSpace })
      return resume
    }
    if (SPACE.includes(source.charAt(offset))) {
      afterSpace = true
      offset++
    } else {
      const [kind, text] = readToken(source, offset)
      tokens.push({ kind, text, offset, afterSpace })
      afterSpace = false
      offset += text.length
    }
  }
  throw new TemplateFault('this {{ is never closed', open)
}

export function tokenize(source: string): Token[] {
  const tokens: Token[] = []
  for (let offset = 0; offset < source.length;) {
    const found = source.indexOf('{{', offset)
    const open = found < 0 ? source.length : found
    const trimming = matchAt(OPEN_TRIMMING, source, open) !== undefined
    const text = trimming ? trimEnd(source.slice(offset, open)) : source.slice(offset, open)
    if (text !== '') tokens.push({ kind: 'text', text, offset, afterSpace: false })
    if (found < 0) break
    const start = open + (trimming ? 4 : 2)
    offset = source.startsWith('/*', start) ? skipComment(source, start) : readAction(source, open, start, tokens)
  }
  return tokens
}
