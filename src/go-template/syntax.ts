// A parsed template. Offsets count bytes from the start of the file.
import type { Value } from './values.ts'

export type Term =
  | { kind: 'dot' }
  /** `nil` has the value undefined. */
  | { kind: 'literal'; value: Value }
  | { kind: 'variable' | 'function'; name: string }
  | { kind: 'group'; pipeline: Pipeline }

export interface Field {
  name: string
  offset: number
}

/** `.A.B` is the term dot with two fields. */
export interface Operand {
  term: Term
  fields: Field[]
  offset: number
}

export interface Command {
  head: Operand
  args: Operand[]
}

export interface Pipeline {
  variables: string[]
  /** `=` rather than `:=`. */
  assigns: boolean
  commands: Command[]
}

export interface Branch {
  pipeline: Pipeline
  body: Statement[]
}

export type Statement = { offset: number } & (
  | { kind: 'text'; text: string }
  | { kind: 'action'; pipeline: Pipeline }
  /** `else if` adds a branch instead of nesting, so a chain may be as long as the list of machines. */
  | { kind: 'if' | 'with'; branches: Branch[]; otherwise: Statement[] }
  | ({ kind: 'range'; otherwise: Statement[] } & Branch)
  | { kind: 'break' | 'continue' }
  | { kind: 'template'; name: string; pipeline?: Pipeline }
)

/** Bodies by name. */
export type Template = Map<string, Statement[]>

/** The name of the file's own body. */
export const MAIN = ''
