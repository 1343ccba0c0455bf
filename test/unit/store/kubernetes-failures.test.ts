import { refusal } from '../../../src/kube/errors.ts'
import { asStoreFailure } from '../../../src/store/kubernetes/failures.ts'

const failure = (status, message, retryAfter) =>
  asStoreFailure(refusal('https://api.example', status, JSON.stringify({ message }), retryAfter))

test.each([
  [400, 'no', 'store-refused'],
  [401, 'no', 'store-unauthorized'],
  [403, 'no', 'store-forbidden'],
  [404, 'no', 'store-not-found'],
  [409, 'no', 'store-conflict'],
  [410, 'no', 'store-expired'],
  [413, 'no', 'store-too-large'],
  [422, 'no', 'store-invalid'],
  [422, 'data: Too long: may not be more than 1048576 bytes', 'store-too-large'],
  [429, 'no', 'store-too-many-requests'],
  [500, 'no', 'store-unavailable'],
  [500, 'etcdserver: request is too large', 'store-too-large'],
])('status %d saying "%s" is %s', (status, message, code) => {
  expect(failure(status, message).code).toBe(code)
})

test('the pause that the API asked for is kept', () => {
  expect(failure(429, 'slow down', '2').retryAfterMs).toBe(2000)
})
