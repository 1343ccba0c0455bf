import type { ErrorCode } from '../../common/error-codes.ts'
import { isFrom, OperatorError } from '../../common/errors.ts'
import { isTooLarge } from '../../kube/errors.ts'

/** Each has a `kube-` code and a `store-` code. */
// prettier-ignore
const FAULTS = [
  'already-exists', 'conflict', 'credentials', 'expired', 'forbidden', 'invalid', 'not-an-api', 'not-found', 'refused',
  'too-many-requests', 'unauthorized', 'unavailable', 'unknown-kind', 'unreachable', 'untrusted',
] as const

const HINTS: Partial<Record<ErrorCode, string>> = {
  'kube-forbidden': '"metalman deploy kubernetes" prints the roles that servers and people need',
  'kube-not-found': 'install the namespace and the CRDs, with "metalman state move" or "metalman deploy kubernetes"',
}

/** Whatever the API refuses is a failure of the store, and never of the machine that was being worked on. */
export function asStoreFailure(error: unknown, subject = 'the Kubernetes store'): unknown {
  if (!isFrom(error, 'kube')) return error
  if (isTooLarge(error)) {
    return new OperatorError('store-too-large', `${subject} is larger than Kubernetes allows`, {
      hint: 'keep a Secret under 1 MiB, and an operation to 3,000 machines',
    })
  }
  const fault = FAULTS.find((each) => error.code === `kube-${each}`) ?? 'refused'
  const options = { hint: HINTS[error.code] ?? error.hint, cause: error, retryAfterMs: error.retryAfterMs }
  return new OperatorError(`store-${fault}`, `${subject}: ${error.message}`, options)
}
