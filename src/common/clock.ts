let last = { ms: 0, text: '' }

/** The time as text, made once a millisecond: a busy server asks far more often. */
export function isoNow(): string {
  const ms = Date.now()
  if (ms !== last.ms) last = { ms, text: new Date(ms).toISOString() }
  return last.text
}

const TICK_MS = 250
let running: { readAt: number; ms: number; origin: number } | undefined

/**
 * The time since 1970 as it would be had nobody set the clock or paused this process. Time limits go by it, so that
 * neither is held against a machine.
 */
export function steadyNow(): number {
  const now = performance.now()
  if (!running) setInterval(steadyNow, TICK_MS).unref()
  running ??= { readAt: now, ms: 0, origin: Date.now() }
  running.ms += Math.min(now - running.readAt, 2 * TICK_MS)
  running.readAt = now
  return running.origin + running.ms
}
