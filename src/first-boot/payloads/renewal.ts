// What publishing does to a payload's tokens. Nothing else changes them: a pointer config on a disk or a medium
// cannot follow a rotation, so it works until the time that was stated when it was printed.
import { InputError } from '../../common/errors.ts'
import type { Payload } from './secret.ts'
import { randomToken } from './tokens.ts'

const HOUR_MS = 3_600_000
const DEFAULT_TTL_MS = 24 * HOUR_MS
const DEFAULT_OVERLAP_MS = HOUR_MS

export interface Renewal {
  /** From now. Also remembered for later tokens. */
  ttlMs?: number
  rotate?: boolean
  /** How long the former token outlives a rotation; never beyond its own expiry. */
  overlapMs?: number
}

export type Tokens = Pick<Payload, 'token' | 'oldToken' | 'ttlMs'>

/** A token that has expired never works again: its payload gets a new one. */
export function renewTokens(current: Tokens | undefined, renewal: Renewal, now: number): Tokens {
  if (renewal.ttlMs !== undefined && renewal.ttlMs < 1000) {
    throw new InputError('bad-ttl', 'a token must live for at least a second', {
      hint: 'every token expires; for a long life give, say, --ttl 8760h',
    })
  }
  const ttlMs = renewal.ttlMs ?? current?.ttlMs ?? DEFAULT_TTL_MS
  const fresh = { value: randomToken(), expiresAt: now + ttlMs }
  if (!current || current.token.expiresAt <= now) return { token: fresh, oldToken: undefined, ttlMs }
  const { token, oldToken } = current
  const endedBy = (time: number, { value, expiresAt } = token): Tokens['token'] => ({
    value,
    expiresAt: Math.min(expiresAt, time),
  })
  if (renewal.rotate) {
    const overlapEnd = Math.min(now + (renewal.overlapMs ?? DEFAULT_OVERLAP_MS), fresh.expiresAt)
    return { token: fresh, oldToken: endedBy(overlapEnd), ttlMs }
  }
  const expiresAt = renewal.ttlMs === undefined ? token.expiresAt : fresh.expiresAt
  return { token: { ...token, expiresAt }, oldToken: oldToken && endedBy(expiresAt, oldToken), ttlMs }
}
