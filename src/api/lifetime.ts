import { parseDuration } from '../common/duration.ts'
import { InputError } from '../common/errors.ts'
import { quoted } from './names.ts'

const HOUR_MS = 3_600_000
const DAYS: Record<string, number> = { d: 1, mo: 30, y: 365 }
const LONGEST_MS = 100 * 365 * 24 * HOUR_MS

/** A whole number of days, months or years, or a Go duration, as milliseconds. */
export function parseLifetime(text: string): number {
  const [, amount, unit = ''] = /^(\d{1,6})(d|mo|y)$/.exec(text) ?? []
  const isGo = /^[\d.]+[hms][\d.hms]{0,60}$/.test(text)
  const ms = amount ? Number(amount) * (DAYS[unit] ?? 0) * 24 * HOUR_MS : isGo ? parseDuration(text) : 0
  if (ms >= HOUR_MS && ms <= LONGEST_MS) return ms
  throw new InputError('bad-duration', `${quoted(text)} is not a time from 1h to 100y`, {
    hint: 'write it as 90d, 6mo, 1y or 36h',
  })
}
