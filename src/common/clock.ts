let last = { ms: 0, text: '' }

/** The time as text, made once a millisecond: a busy server asks far more often. */
export function isoNow(): string {
  const ms = Date.now()
  if (ms !== last.ms) last = { ms, text: new Date(ms).toISOString() }
  return last.text
}
