import type { ErrorCode } from '../../common/error-codes.ts'
import { errorCode, errorMessage, OperatorError } from '../../common/errors.ts'

const TOO_LARGE = /too large|larger than max|Too long: may not be more than \d{7} bytes/i

const HINTS: Record<string, string> = {
  'kube-forbidden': '"metalman deploy kubernetes" prints the roles that servers and people need',
  'kube-not-found': 'install the namespace and the CRDs, with "metalman state move" or "metalman deploy kubernetes"',
}

/** Whatever the API refuses is a failure of the store, and never of the machine that was being worked on. */
export function asStoreFailure(error: unknown, subject = 'the Kubernetes store'): unknown {
  const code = errorCode(error) ?? ''
  if (!(error instanceof OperatorError) || !code.startsWith('kube-')) return error
  if (code === 'kube-too-large' || TOO_LARGE.test(errorMessage(error))) {
    return new OperatorError('store-too-large', `${subject} is larger than Kubernetes allows`, {
      hint: 'keep a Secret under 1 MiB, and an operation to 3,000 machines',
    })
  }
  const hint = HINTS[code] ?? error.hint
  return new OperatorError(code.replace('kube', 'store') as ErrorCode, `${subject}: ${error.message}`, {
    hint,
    cause: error,
  })
}
