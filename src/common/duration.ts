import { InputError } from './errors.ts'

const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 }
const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)/gy
const LONGEST_MS = 100 * 365 * 24 * 3_600_000

/** Reads a Go duration such as `90s` or `1h30m` as milliseconds. Negative ones have no use here and are refused. */
export function parseDuration(text: string): number {
  if (text === '0') return 0
  const terms = [...text.matchAll(TERM)]
  if (terms.length === 0 || terms.map(([term]) => term).join('') !== text) {
    throw new InputError('bad-duration', `"${text}" is not a duration`, {
      hint: 'write a number and a unit (ms, s, m or h), such as 90s or 1h30m',
    })
  }
  const total = terms.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0)
  if (total > LONGEST_MS) {
    throw new InputError('bad-duration', `"${text}" is too long a duration`, { hint: 'the limit is 100 years' })
  }
  return total
}

/** Writes milliseconds as a Go duration, to the second once it is a second or more. */
export function formatDuration(ms: number): string {
  if (ms > 0 && ms < 1000) return `${Math.round(ms)}ms`
  const seconds = Math.max(0, Math.round(ms / 1000))
  const parts = { h: Math.floor(seconds / 3600), m: Math.floor(seconds / 60) % 60, s: seconds % 60 }
  const terms = Object.entries(parts).filter(([, amount]) => amount > 0)
  return terms.map(([unit, amount]) => `${amount}${unit}`).join('') || '0s'
}
