// The syntax of ISC dhcpd's configuration: blocks, and the statements in each.
import { refusal } from './limits.ts'

export interface Statement {
  line: number
  values: string[]
}

export interface Block {
  line: number
  /** Its first word, in lower case. The file's top level has none. */
  kind: string
  head: string[]
  parent?: Block
  /** By `fixed-address`, `option routers` and the like. */
  statements: Map<string, Statement>
}

/** A quote that matches alone is never closed. */
const TOKEN = /"(?:[^"\\]|\\[^]){0,8192}"|#.*|[{};\n"]|[^\s{};,#"]+/g
const MAX_DEPTH = 100
const MAX_WORDS = 100_000
const OF_TWO_WORDS = /^(?:option|hardware|supersede|default|allow|deny|ignore)$/i

/** As in `option x code 97 = { unsigned integer 8, string };`, whose braces hold a type and not a block. */
function definesOption([first, , third]: string[]): boolean {
  return first?.toLowerCase() === 'option' && third?.toLowerCase() === 'code'
}

function record({ statements }: Block, words: string[], line: number): void {
  if (definesOption(words)) return
  const key = words.splice(0, OF_TWO_WORDS.test(words[0] ?? '') ? 2 : 1).join(' ')
  const name = key.toLowerCase().replace(/^(?:option|supersede|default) (?:dhcp\.)?/, 'option ')
  statements.set(name, { line, values: words })
}

/** In the order that they open, after the top level. */
export function blocksIn(source: string, text: string): Block[] {
  let current: Block = { line: 1, kind: '', head: [], statements: new Map() }
  const blocks = [current]
  let [line, start, depth, words] = [1, 1, 0, [] as string[]]
  const broken = (fault: string): Error => refusal(`${source}:${line}:`, fault, 'check it with "dhcpd -t"')
  for (const [token] of text.matchAll(TOKEN)) {
    if (token === '\n') line += 1
    else if (token === '"') throw broken('a quote is never closed')
    else if (token === ';') record(current, words.splice(0), start)
    else if (token.startsWith('#') || ('{}'.includes(token) && definesOption(words))) continue
    else if (token === '{') {
      const head = words.splice(0)
      if (head.slice(1).includes('host') && !/^(?:if|els|class|subclass|group|host)/i.test(head[0] ?? ''))
        throw broken('a ";" is missing before this block')
      current = { line: start, kind: head[0]?.toLowerCase() ?? '', head, parent: current, statements: new Map() }
      blocks.push(current)
      if (++depth > MAX_DEPTH) throw broken(`blocks are nested more than ${MAX_DEPTH} deep`)
    } else if (token === '}') {
      // A switch may end with a label.
      if (words.length > 0 && current.kind !== 'switch') throw broken('a ";" is missing')
      if (!current.parent) throw broken('a "}" is stray')
      ;[current, depth, words] = [current.parent, depth - 1, []]
    } else {
      if (words.push(token.replace(/^"|"$/g, '')) === 1) start = line
      if (words.length > MAX_WORDS) throw broken(`a statement has more than ${MAX_WORDS} words`)
      if (token.startsWith('"')) line += token.split('\n').length - 1
    }
  }
  if (current.parent) throw broken(`the block of line ${current.line} is never closed`)
  if (words.length > 0) throw broken('a ";" is missing')
  return blocks
}
