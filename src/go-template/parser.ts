import { fromBytes } from './bytes.ts'
import { excerpt } from './escape.ts'
import { TemplateFault } from './fault.ts'
import { FUNCTIONS } from './functions.ts'
import { type Token, type TokenKind, tokenize } from './lexer.ts'
import { MAX_NESTING, MAX_VARIABLES } from './limits.ts'
import { characterLiteral, numberLiteral, stringLiteral } from './literals.ts'
import { suggestName } from './suggest.ts'
import { MAIN } from './syntax.ts'
import type { Branch, Command, Field, Operand, Pipeline, Statement, Template, Term } from './syntax.ts'

const CONSTANTS = new Map([
  ['true', true],
  ['false', false],
  ['nil', undefined],
])

function unexpected(token: Token, expected: string): TemplateFault {
  return new TemplateFault(`expected ${expected}, found ${excerpt(token.text)}`, token.offset)
}

function isBlank(body: Statement[]): boolean {
  return body.every((statement) => statement.kind === 'text' && !/\P{White_Space}/u.test(fromBytes(statement.text)))
}

function isConstant({ term, fields }: Operand): boolean {
  return term.kind === 'literal' || (term.kind === 'dot' && fields.length === 0)
}

class Parser {
  private readonly tokens: Token[]
  private readonly eof: Token
  private readonly template: Template = new Map()
  private position = 0
  private nesting = 0
  private variables = ['$']
  private inRange = false

  constructor(source: string) {
    this.tokens = tokenize(source)
    this.eof = { kind: 'eof', text: '', offset: source.length, afterSpace: false }
  }

  file(): Template {
    const body: Statement[] = []
    while (this.peek().kind !== 'eof') {
      const keyword = this.keyword('define')
      if (keyword) {
        const name = this.templateName()
        this.expect('}}')
        this.definition(name, keyword)
      } else body.push(this.statement())
    }
    this.define(MAIN, body, 0)
    return this.template
  }

  private peek(ahead = 0): Token {
    return this.tokens[this.position + ahead] ?? this.eof
  }

  private next(): Token {
    return this.tokens[this.position++] ?? this.eof
  }

  private accept(kind: TokenKind, text?: string): boolean {
    const found = this.peek().kind === kind && (text === undefined || this.peek().text === text)
    if (found) this.position++
    return found
  }

  private expect(kind: TokenKind): void {
    if (!this.accept(kind)) throw unexpected(this.peek(), kind)
  }

  private atKeyword(word: string): boolean {
    return this.peek().kind === '{{' && this.peek(1).text === word
  }

  /** Takes `{{` and the word, if they come next. */
  private keyword(word: string): Token | undefined {
    return this.atKeyword(word) && this.accept('{{') ? this.next() : undefined
  }

  private nested<T>(opener: Token, parse: () => T): T {
    if (++this.nesting > MAX_NESTING) {
      throw new TemplateFault(`nesting is beyond the limit of ${MAX_NESTING} levels`, opener.offset)
    }
    const result = parse()
    this.nesting--
    return result
  }

  /** Statements up to the `else` or `end` of `opener`. */
  private body(opener: Token): Statement[] {
    return this.nested(opener, () => {
      const body: Statement[] = []
      while (!this.atKeyword('end') && !this.atKeyword('else')) {
        if (this.peek().kind === 'eof') throw new TemplateFault(`this ${opener.text} has no {{ end }}`, opener.offset)
        body.push(this.statement())
      }
      return body
    })
  }

  private end(): void {
    if (!this.keyword('end')) throw unexpected(this.peek(1), 'end')
    this.expect('}}')
  }

  private define(name: string, body: Statement[], offset: number): void {
    const earlier = this.template.get(name)
    if (!earlier || isBlank(earlier)) this.template.set(name, body)
    else if (!isBlank(body)) throw new TemplateFault(`template ${excerpt(name)} is defined twice`, offset)
  }

  private definition(name: string, opener: Token): void {
    const { variables, inRange } = this
    this.variables = ['$']
    this.inRange = false
    this.define(name, this.body(opener), opener.offset)
    this.end()
    this.variables = variables
    this.inRange = inRange
  }

  private templateName(): string {
    const token = this.next()
    if (token.kind !== 'string') throw unexpected(token, 'a template name in quotes')
    return stringLiteral(token)
  }

  private statement(): Statement {
    const first = this.next()
    if (first.kind === 'text') return { kind: 'text', text: first.text, offset: first.offset }
    const { text: word, offset } = this.peek()
    switch (word) {
      case 'if':
      case 'with':
      case 'range':
        return this.control(word, this.next())
      case 'break':
      case 'continue':
        if (!this.inRange) throw new TemplateFault(`${word} is outside any range`, offset)
        this.next()
        this.expect('}}')
        return { kind: word, offset }
      case 'template':
      case 'block':
        return this.invocation(this.next())
      case 'else':
      case 'end':
        throw new TemplateFault(`this ${word} belongs to no if, with or range`, offset)
      case 'define':
        throw new TemplateFault('define is allowed only at the top level', offset)
      default:
        return { kind: 'action', pipeline: this.pipeline('}}'), offset }
    }
  }

  private invocation(keyword: Token): Statement {
    const name = this.templateName()
    const pipeline = keyword.text === 'template' && this.accept('}}') ? undefined : this.pipeline('}}')
    if (keyword.text === 'block') this.definition(name, keyword)
    return { kind: 'template', name, pipeline, offset: keyword.offset }
  }

  private control(kind: 'if' | 'with' | 'range', opener: Token): Statement {
    const { inRange } = this
    const scope = this.variables.length
    const branch = (): Branch => ({ pipeline: this.pipeline('}}', kind === 'range'), body: this.body(opener) })
    this.inRange ||= kind === 'range'
    const first = branch()
    this.inRange = inRange

    const branches = [first]
    let otherwise: Statement[] | undefined
    while (!otherwise && this.keyword('else')) {
      if (kind !== 'range' && this.accept('word', kind)) branches.push(branch())
      else {
        this.expect('}}')
        otherwise = this.body(opener)
      }
    }
    this.end()
    this.variables.length = scope
    const common = { otherwise: otherwise ?? [], offset: opener.offset }
    return kind === 'range' ? { kind, ...first, ...common } : { kind, branches, ...common }
  }

  private declarations(allowTwo: boolean): Omit<Pipeline, 'commands'> {
    const variables: string[] = []
    const variableBefore = (kind: TokenKind): boolean => {
      if (this.peek().kind !== 'variable' || this.peek(1).kind !== kind) return false
      const { text, offset } = this.next()
      if (this.variables.push(text) > MAX_VARIABLES) {
        throw new TemplateFault(`variables in scope are beyond the limit of ${MAX_VARIABLES}`, offset)
      }
      variables.push(text)
      return this.accept(kind)
    }
    if (allowTwo && variableBefore(',') && this.peek().kind !== 'variable') throw unexpected(this.peek(), 'a variable')
    const assigns = !variableBefore(':=') && variableBefore('=')
    return { variables, assigns }
  }

  private pipeline(close: '}}' | ')', allowTwoVariables = false): Pipeline {
    const declarations = this.declarations(allowTwoVariables)
    const commands: Command[] = []
    do {
      const head = this.operand()
      if (commands.length > 0 && isConstant(head)) throw new TemplateFault('only a function can follow |', head.offset)
      const args: Operand[] = []
      while (!this.accept('|') && this.peek().kind !== close) {
        const { kind, afterSpace } = this.peek()
        if (!afterSpace || kind === '}}') throw unexpected(this.peek(), close)
        args.push(this.operand())
      }
      commands.push({ head, args })
    } while (!this.accept(close))
    return { ...declarations, commands }
  }

  private operand(): Operand {
    const token = this.next()
    const term = this.term(token)
    const field = ({ text, offset }: Token): Field => ({ name: text.slice(1), offset })
    const fields = token.kind === 'field' ? [field(token)] : []
    while (this.peek().kind === 'field' && !this.peek().afterSpace) {
      if (term.kind === 'literal' || token.kind === '.') {
        throw new TemplateFault(`a field cannot follow ${excerpt(token.text)}`, this.peek().offset)
      }
      fields.push(field(this.next()))
    }
    return { term, fields, offset: token.offset }
  }

  private term(token: Token): Term {
    const { text: name, offset } = token
    switch (token.kind) {
      case '.':
      case 'field':
        return { kind: 'dot' }
      case 'string':
        return { kind: 'literal', value: stringLiteral(token) }
      case 'character':
        return { kind: 'literal', value: characterLiteral(token) }
      case 'number':
        return { kind: 'literal', value: numberLiteral(token) }
      case '(':
        return { kind: 'group', pipeline: this.nested(token, () => this.pipeline(')')) }
      case 'variable':
        if (this.variables.includes(name)) return { kind: 'variable', name }
        throw new TemplateFault(`undefined variable ${excerpt(name)}`, offset, suggestName(name, this.variables))
      case 'word':
        if (CONSTANTS.has(name)) return { kind: 'literal', value: CONSTANTS.get(name) }
        if (FUNCTIONS.has(name)) return { kind: 'function', name }
        throw new TemplateFault(`unknown function ${excerpt(name)}`, offset, suggestName(name, [...FUNCTIONS.keys()]))
      default:
        throw unexpected(token, 'a value')
    }
  }
}

/** `source` holds one character per byte. Throws TemplateFault. */
export function parse(source: string): Template {
  return new Parser(source).file()
}
