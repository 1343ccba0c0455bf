import { excerpt } from './escape.ts'
import { TemplateFault } from './fault.ts'
import { display } from './format-value.ts'
import { checkArgument, FUNCTIONS, type TemplateFunction } from './functions.ts'
import { Budget, BYTES_PER_STEP, checkTextSize, MAX_DEPTH } from './limits.ts'
import { suggestName } from './suggest.ts'
import { type Command, MAIN, type Operand, type Pipeline, type Statement, type Template } from './syntax.ts'
import { integerOf, is, isTrue, readMember, typeOf, type Value } from './values.ts'

/** Gives the text that an action prints for its value. */
export type Emit = (value: Value, pipeline: Pipeline) => string

type Jump = 'break' | 'continue' | undefined
type Variable = { name: string; value: Value }
/** The result of the previous command, if there is one. It may itself be the absent value. */
type Piped = [] | [Value]

function readField(owner: Value, name: string): Value {
  if (owner === undefined) return undefined
  if (is(owner, 'map')) return owner.entries.get(name)
  if (is(owner, 'nil')) {
    throw new TemplateFault(
      `cannot read ${excerpt(name)} of a nil ${owner.type}`,
      undefined,
      'guard it with if or with',
    )
  }
  let hint: string | undefined
  if (is(owner, 'struct')) {
    if (Object.hasOwn(owner.fields, name)) return readMember(owner.fields, name)
    if (Object.hasOwn(owner.extras, name)) return readMember(owner.extras, name)
    hint = suggestName(name, [...Object.keys(owner.fields), ...Object.keys(owner.extras)])
  }
  throw new TemplateFault(`${typeOf(owner)} has no field ${excerpt(name)}`, undefined, hint)
}

function* iterate(value: Value, variables: number): Generator<[key: Value, item: Value]> {
  const count = integerOf(value)
  if (is(value, 'map')) yield* value.entries
  else if (is(value, 'list')) for (const [index, item] of value.items.entries()) yield [BigInt(index), item]
  else if (count !== undefined) {
    if (variables > 1) throw new TemplateFault('a range over an integer takes one variable, not two')
    for (let index = 0n; index < count; index++) yield [index, is(value, 'byte') ? { ...value, value: index } : index]
  } else if (value !== undefined) throw new TemplateFault(`cannot range over a ${typeOf(value)}`)
}

function weight(value: Value): number {
  if (typeof value === 'string') return value.length / BYTES_PER_STEP
  return is(value, 'list') ? value.items.length : 0
}

class Evaluator {
  private readonly template: Template
  private readonly emit: Emit
  private output = ''
  private variables: Variable[] = []
  private readonly budget = new Budget()
  private depth = 0
  /** What is being evaluated, for faults raised by code that knows no position. */
  private offset = 0

  constructor(template: Template, emit: Emit) {
    this.template = template
    this.emit = emit
  }

  run(data: Value): string {
    try {
      this.invoke(MAIN, data)
      return this.output
    } catch (error) {
      if (error instanceof TemplateFault) error.offset ??= this.offset
      throw error
    }
  }

  private descend(): void {
    if (++this.depth > MAX_DEPTH) {
      const hint = 'look for a template that calls itself without end'
      throw new TemplateFault(`calls and blocks are beyond the limit of ${MAX_DEPTH} levels`, undefined, hint)
    }
  }

  private write(text: string): void {
    checkTextSize(this.output.length + text.length)
    this.output += text
  }

  private variable(name: string): Variable {
    const index = this.variables.findLastIndex((variable) => variable.name === name)
    const variable = this.variables[index]
    if (!variable) throw new TemplateFault(`undefined variable ${excerpt(name)}`, undefined, 'declare it with :=')
    this.budget.spend((this.variables.length - index) >> 4)
    return variable
  }

  private invoke(name: string, dot: Value): void {
    const body = this.template.get(name)
    if (!body) throw new TemplateFault(`template ${excerpt(name)} is not defined in this file`)
    const callers = this.variables
    this.variables = [{ name: '$', value: dot }]
    this.body(body, dot)
    this.variables = callers
  }

  private body(statements: Statement[], dot: Value): Jump {
    this.descend()
    let jump: Jump
    for (const statement of statements) {
      jump = this.statement(statement, dot)
      if (jump) break
    }
    this.depth--
    return jump
  }

  private statement(statement: Statement, dot: Value): Jump {
    this.offset = statement.offset
    this.budget.spend(1)
    switch (statement.kind) {
      case 'text':
        this.write(statement.text)
        return undefined
      case 'action': {
        const value = this.pipeline(statement.pipeline, dot)
        if (statement.pipeline.variables.length === 0) this.write(this.emit(value, statement.pipeline))
        return undefined
      }
      case 'template': {
        const value = statement.pipeline && this.pipeline(statement.pipeline, dot)
        this.offset = statement.offset
        this.invoke(statement.name, value)
        return undefined
      }
      case 'break':
      case 'continue':
        return statement.kind
      default: {
        const scope = this.variables.length
        const jump = statement.kind === 'range' ? this.range(statement, dot) : this.choose(statement, dot)
        this.variables.length = scope
        return jump
      }
    }
  }

  private choose({ kind, branches, otherwise }: Extract<Statement, { branches: unknown }>, dot: Value): Jump {
    for (const { pipeline, body } of branches) {
      const value = this.pipeline(pipeline, dot)
      if (isTrue(value)) return this.body(body, kind === 'with' ? value : dot)
    }
    return this.body(otherwise, dot)
  }

  private range({ pipeline, body, otherwise }: Extract<Statement, { kind: 'range' }>, dot: Value): Jump {
    const collection = this.pipeline(pipeline, dot)
    const scope = this.variables.length
    const count = pipeline.variables.length
    const targets = pipeline.assigns
      ? pipeline.variables.map((name) => this.variable(name))
      : this.variables.slice(scope - count)
    let empty = true
    for (const [key, item] of iterate(collection, count)) {
      empty = false
      this.budget.spend(1)
      targets.forEach((target, index) => (target.value = index === count - 1 ? item : key))
      const jump = this.body(body, item)
      this.variables.length = scope
      if (jump === 'break') break
    }
    // In Go a break in the else part ends this range, while a continue there reaches the one around it.
    return empty && this.body(otherwise, dot) === 'continue' ? 'continue' : undefined
  }

  private pipeline({ commands, variables, assigns }: Pipeline, dot: Value): Value {
    this.descend()
    let piped: Piped = []
    for (const command of commands) piped = [this.command(command, dot, piped)]
    const [value] = piped
    for (const name of variables) {
      if (assigns) this.variable(name).value = value
      else this.variables.push({ name, value })
    }
    this.depth--
    return value
  }

  private command({ head, args }: Command, dot: Value, piped: Piped): Value {
    const { term, fields, offset } = head
    if (term.kind === 'function' && fields.length === 0) return this.call(term.name, offset, args, dot, piped)
    if (term.kind === 'literal' && term.value === undefined) throw new TemplateFault('nil is not a command', offset)
    if (args.length + piped.length === 0) return this.operand(head, dot)
    // A field of the absent value is absent, whatever follows it.
    if (fields.length > 0 && this.operand({ ...head, fields: fields.slice(0, -1) }, dot) === undefined) return undefined
    throw new TemplateFault('this is not a function, so it takes no arguments', offset)
  }

  private operand(operand: Operand, dot: Value): Value {
    this.offset = operand.offset
    this.budget.spend(1 + operand.fields.length)
    let value = this.term(operand, dot)
    for (const { name, offset } of operand.fields) {
      this.offset = offset
      value = readField(value, name)
    }
    return value
  }

  private term({ term, offset }: Operand, dot: Value): Value {
    switch (term.kind) {
      case 'dot':
        return dot
      case 'literal':
        if (typeof term.value === 'bigint' && term.value >= 2n ** 63n) throw new TemplateFault('this overflows an int')
        return term.value
      case 'variable':
        return this.variable(term.name).value
      case 'function':
        return this.call(term.name, offset, [], dot, [])
      case 'group':
        return this.pipeline(term.pipeline, dot)
    }
  }

  private call(name: string, offset: number, args: Operand[], dot: Value, piped: Piped): Value {
    // The parser lets no other name through.
    const definition = FUNCTIONS.get(name) as TemplateFunction
    const { parameters, rest, stopsAt } = definition
    const count = args.length + piped.length
    if (count < parameters.length || (!rest && count > parameters.length)) {
      const wanted = `${rest ? 'at least ' : ''}${parameters.length} argument${parameters.length === 1 ? '' : 's'}`
      throw new TemplateFault(`${name} takes ${wanted}, not ${count}`, offset)
    }

    const values: Value[] = []
    for (const arg of args) {
      const value = this.operand(arg, dot)
      if (stopsAt === isTrue(value)) return value
      values.push(checkArgument(name, values.length, value, arg.term.kind === 'literal'))
    }
    this.offset = offset
    for (const value of piped) values.push(checkArgument(name, values.length, value, false))

    this.budget.spend(values.reduce((steps: number, value) => steps + weight(value), 1))
    const result = definition.run(values)
    if (typeof result === 'string') checkTextSize(result.length)
    this.budget.spend(weight(result))
    return result
  }
}

/** The whole output, one character per byte. Throws TemplateFault. */
export function evaluate(template: Template, data: Value, emit: Emit = (value) => display(value)): string {
  return new Evaluator(template, emit).run(data)
}
