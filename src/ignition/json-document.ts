import { createRequire } from 'node:module'
import type * as Jsonc from 'jsonc-parser'
import { LineCounter } from 'yaml'
import { MAX_DEPTH, type Path, TextFault } from '../common/yaml-documents.ts'

const SPACE = /[ \t\n\r]*/y
const LITERAL = /true|false|null|-?(?:0(?!\d)|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y
/** Anything but a quote, a backslash or a control character. */
const ORDINARY = /[ !#-[\]-\uffff]*/y
const ESCAPE = /\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})/y

/** A value with JSON's types, whichever syntax it was written in. */
export interface TypedDocument {
  value: unknown
  /** `file:line:column` of a field, or of the nearest enclosing one that exists. */
  locate: (path: Path) => string
}

/**
 * Checks what `JSON.parse` does not (depth, repeated keys) or words badly: its errors may lack a position, and quote
 * the text, which may be a secret. jsonc-parser blames a whole token, and does not say what was expected instead.
 */
function scan(text: string): void {
  let at = 0

  function skip(pattern: RegExp): boolean {
    pattern.lastIndex = at
    const found = pattern.test(text)
    if (found) at = pattern.lastIndex
    return found
  }

  function take(character: string): boolean {
    if (text[at] !== character) return false
    at++
    return skip(SPACE)
  }

  function fail(expected: string): never {
    if (at >= text.length) throw new TextFault(at, `the JSON ends early; expected ${expected}`)
    if (text[at] === '/' || text[at] === '#') throw new TextFault(at, 'JSON has no comments')
    const pasted = /[\u00a0\u200b\u2018-\u201d]/.test(text.charAt(at)) ? ', not a typographic space or quote' : ''
    throw new TextFault(at, `invalid JSON; expected ${expected}${pasted}`)
  }

  function string(): void {
    at++
    do skip(ORDINARY)
    while (skip(ESCAPE))
    if (text[at] === '\\') throw new TextFault(at, 'JSON has no such escape; write a backslash as \\\\')
    if (!take('"')) throw new TextFault(at, 'this string is not closed; write a line break as \\n and a tab as \\t')
  }

  function key(seen: Set<string>): void {
    const start = at
    if (text[at] !== '"') fail('a key in double quotes')
    string()
    const name = JSON.parse(text.slice(start, at)) as string
    if (seen.has(name)) throw new TextFault(start, `"${name.slice(0, 100)}" appears twice`)
    seen.add(name)
    if (!take(':')) fail('":"')
  }

  function members(close: string, depth: number): void {
    if (depth >= MAX_DEPTH) throw new TextFault(at, `nested deeper than ${MAX_DEPTH} levels`)
    if (take(close)) return
    const seen = close === '}' ? new Set<string>() : undefined
    do {
      if (text[at] === close) throw new TextFault(at, `JSON allows no comma before "${close}"`)
      if (seen) key(seen)
      value(depth + 1)
    } while (take(','))
    if (!take(close)) fail(`"," or "${close}"`)
  }

  function value(depth: number): void {
    if (text[at] === '"') string()
    else if (take('{')) members('}', depth)
    else if (take('[')) members(']', depth)
    else if (skip(LITERAL)) skip(SPACE)
    else if (text[at] !== '0') fail('a value')
    else throw new TextFault(at, 'a JSON number cannot start with 0; write a mode in decimal, such as 420 for 0644')
  }

  skip(SPACE)
  value(0)
  if (at < text.length) fail('the end of the file')
}

/** By path, as JSON. The library's own lookup is linear, and a config can have a warning for each of its keys. */
function fieldOffsets(text: string): Map<string, number> {
  // Its UMD build cannot be bundled.
  const { visit } = createRequire(import.meta.url)('jsonc-parser') as typeof Jsonc
  const offsets = new Map<string, number>()
  const note = (path: Path, offset: number): void => {
    const key = JSON.stringify(path)
    // A member's key comes before its value.
    if (!offsets.has(key)) offsets.set(key, offset)
  }
  const onBegin: Jsonc.JSONVisitor['onObjectBegin'] = (offset, _length, _line, _column, path) => note(path(), offset)
  visit(text, {
    onObjectBegin: onBegin,
    onArrayBegin: onBegin,
    onObjectProperty: (name, offset, _length, _line, _column, path) => note([...path(), name], offset),
    onLiteralValue: (_value, offset, _length, _line, _column, path) => note(path(), offset),
  })
  return offsets
}

/** The one document of a JSON text. Positions cost nothing until one is asked for. */
export function jsonDocument(
  text: string,
  file: string,
  onFault: (position: string, message: string) => void,
): TypedDocument | undefined {
  let lines: LineCounter | undefined
  let offsets: Map<string, number> | undefined

  function place(offset: number): string {
    if (!lines) {
      lines = new LineCounter()
      lines.addNewLine(0)
      for (let end = text.indexOf('\n'); end >= 0; end = text.indexOf('\n', end + 1)) lines.addNewLine(end + 1)
    }
    const { line, col } = lines.linePos(offset)
    return `${file}:${line}:${col}`
  }

  function locate(path: Path): string {
    offsets ??= fieldOffsets(text)
    const enclosing = path.map((_, index) => offsets?.get(JSON.stringify(path.slice(0, index + 1))))
    return place(enclosing.findLast((offset) => offset !== undefined) ?? text.search(/\S/))
  }

  try {
    scan(text)
  } catch (error) {
    if (!(error instanceof TextFault)) throw error
    onFault(place(error.offset), error.message)
    return undefined
  }
  return { value: JSON.parse(text), locate }
}
