import { errorMessage, OperatorError } from '../common/errors.ts'

export interface Finding {
  /** What was looked at, such as `ports`. */
  check: string
  status: 'ok' | 'warn' | 'fail'
  message: string
  remedy?: string
}

const NAMES_SHOWN = 5

export function failure(check: string, error: unknown, remedy: string): Finding {
  const hint = error instanceof OperatorError ? error.hint : undefined
  return { check, status: 'fail', message: errorMessage(error), remedy: hint ?? remedy }
}

export function someOf(names: string[]): string {
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : ''
  return names.slice(0, NAMES_SHOWN).join(', ') + more
}
