// The library's view of our error classes. They are the same classes, but a caller's code may be any text.
import * as own from './errors.ts'

declare class PublicError extends Error {
  /** Stable, for callers to test instead of the text. */
  readonly code: string
  readonly hint: string | undefined
  readonly exitCode: number
  constructor(code: string, message: string, options?: { hint?: string; cause?: unknown })
}

export type OperatorError = PublicError
export type InputError = PublicError
export type TimeoutError = PublicError
export const OperatorError = own.OperatorError as typeof PublicError
export const InputError = own.InputError as typeof PublicError
export const TimeoutError = own.TimeoutError as typeof PublicError
