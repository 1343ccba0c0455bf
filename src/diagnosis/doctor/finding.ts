import { errorMessage, OperatorError } from '../../common/errors.ts'

export interface Finding {
  /** What was looked at, such as `ports`. */
  check: string
  status: 'ok' | 'warn' | 'fail'
  message: string
  remedy?: string
}

export function failure(check: string, error: unknown, remedy: string): Finding {
  const hint = error instanceof OperatorError ? error.hint : undefined
  return { check, status: 'fail', message: errorMessage(error), remedy: hint ?? remedy }
}
