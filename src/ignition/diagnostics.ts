import { InputError } from '../common/errors.ts'
import type { Diagnose, Diagnostic } from './input.ts'

const MAX_LISTED = 100
/** Reading stops here, so that a generated file with a fault in every line is refused quickly. */
const MAX_ERRORS = 10_000

export function formatDiagnostic({ position, path, message }: Diagnostic): string {
  return [position, path, message].filter(Boolean).join(': ')
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`
}

/** File by file, from top to bottom, whichever stage found them. */
function inReadingOrder(diagnostics: Diagnostic[]): Diagnostic[] {
  const files = new Map<string, number>()
  const ranked = diagnostics.map((diagnostic) => {
    const [, file = diagnostic.position, line = 0, column = 0] = /^(.*):(\d+):(\d+)$/s.exec(diagnostic.position) ?? []
    if (!files.has(file)) files.set(file, files.size)
    return { diagnostic, file: files.get(file) ?? 0, line: Number(line), column: Number(column) }
  })
  ranked.sort((first, second) => first.file - second.file || first.line - second.line || first.column - second.column)
  return ranked.map(({ diagnostic }) => diagnostic)
}

/** Gathers what every stage of a render finds. Validating again after the merge repeats some, which count once. */
export class Diagnostics {
  readonly #errors: Diagnostic[] = []
  readonly #warnings: Diagnostic[] = []
  readonly #seen = new Set<string>()

  readonly add: Diagnose = (diagnostic) => {
    const text = formatDiagnostic(diagnostic)
    if (this.#seen.has(text)) return
    this.#seen.add(text)
    if (diagnostic.severity === 'warning') this.#warnings.push(diagnostic)
    else if (this.#errors.push(diagnostic) >= MAX_ERRORS) this.failOnErrors()
  }

  /** The first hundred, and then one that counts the rest. */
  get warnings(): Diagnostic[] {
    const listed = inReadingOrder(this.#warnings.slice(0, MAX_LISTED))
    const rest = this.#warnings.length - listed.length
    if (rest > 0) listed.push({ severity: 'warning', position: '', path: '', message: `and ${rest} more` })
    return listed
  }

  /** Warnings are listed too: a misspelt key often explains the error beside it. */
  failOnErrors(): void {
    if (this.#errors.length > 0) this.#fail(counted(this.#errors.length, 'error'))
  }

  failOnWarnings(): void {
    if (this.#warnings.length > 0) this.#fail(`${counted(this.#warnings.length, 'warning')} in strict mode`)
  }

  #fail(cause: string): never {
    const all = [...this.#errors, ...this.#warnings]
    const lines = inReadingOrder(all.slice(0, MAX_LISTED)).map((diagnostic) => {
      return `${diagnostic.severity === 'warning' ? 'warning: ' : ''}${formatDiagnostic(diagnostic)}`
    })
    if (all.length > MAX_LISTED) lines.push(`and ${all.length - MAX_LISTED} more`)
    throw new InputError('invalid-config', [`nothing was rendered, because of ${cause}:`, ...lines].join('\n  '))
  }
}
