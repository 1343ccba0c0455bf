import fc from 'fast-check'
import { renewTokens } from '../../../../src/first-boot/payloads/renewal.ts'
import { authorizationFor, isSameToken, tokenFrom } from '../../../../src/first-boot/payloads/tokens.ts'

const HOUR = 3_600_000
const current = { token: { value: 'first', expiresAt: 10 * HOUR }, ttlMs: 10 * HOUR }

test('a token survives its header, and equals only itself', () => {
  const token = fc.string({ minLength: 1, unit: 'grapheme' })
  const holds = (one, other) => tokenFrom(authorizationFor(one)) === one && isSameToken(one, other) === (one === other)
  expect(fc.check(fc.property(token, token, holds), { seed: 1 }).counterexample).toBeNull()
})

test.each(['', 'Bearer ', 'bearer YQ==', 'Basic YQ==', 'Bearer YQ', 'Bearer  YQ==', 'Bearer Y-_a', 'Bearer YQ==YQ=='])(
  'the header %j holds no token',
  (header) => expect(tokenFrom(header)).toBeUndefined(),
)

test('a first token has 256 random bits and lives for a day', () => {
  const [one, other] = [0, 0].map(() => renewTokens(undefined, {}, 0).token)
  expect(one).toEqual({ value: expect.stringMatching(/^[\w-]{43}$/), expiresAt: 24 * HOUR })
  expect(one.value).not.toBe(other.value)
})

test('publishing again keeps the token, and moves its expiry only when asked', () => {
  expect(renewTokens(current, {}, HOUR)).toEqual(current)
  expect(renewTokens(current, { ttlMs: 50 * HOUR }, HOUR).token).toEqual({ value: 'first', expiresAt: 51 * HOUR })
})

test.each([
  [{}, 2],
  [{ overlapMs: 0 }, 1],
  [{ overlapMs: 100 * HOUR }, 10],
  [{ overlapMs: 5 * HOUR, ttlMs: 2 * HOUR }, 3],
])('after a rotation with %j at hour 1 the former token ends at hour %d', (renewal, hour) => {
  const { token, oldToken } = renewTokens(current, { rotate: true, ...renewal }, HOUR)
  expect(oldToken).toEqual({ value: 'first', expiresAt: hour * HOUR })
  expect(token.value).not.toBe('first')
})

test.each([{ ttlMs: HOUR }, { rotate: true }])('an expired token is not brought back by %j', (renewal) => {
  expect(JSON.stringify(renewTokens(current, renewal, 10 * HOUR))).not.toContain('first')
})
