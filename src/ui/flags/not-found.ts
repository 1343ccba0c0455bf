import type { ErrorCode } from '../../common/error-codes.ts'
import { describeError, hasCode } from '../../common/errors.ts'

/**
 * For the `catch` of a look-up. With --ignore-not-found it turns `code` into undefined, and still warns: the name may
 * be a typo.
 */
export function ignoreMissing(
  flags: { 'ignore-not-found': boolean },
  code: ErrorCode,
  warn: (message: string) => void,
): (error: unknown) => undefined {
  return (error) => {
    if (!flags['ignore-not-found'] || !hasCode(error, code)) throw error
    warn(describeError(error))
  }
}
