import { setTimeout as sleep } from 'node:timers/promises'

/** Polls until `probe` gives something truthy. `what` words the failure, and may be a function to include late logs. */
export async function until<T>(
  what: string | (() => string),
  probe: () => T | Promise<T>,
  timeoutMs = 20_000,
  everyMs = 25,
) {
  const deadline = Date.now() + timeoutMs
  for (;;) {
    const value = await probe()
    if (value) return value
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${typeof what === 'string' ? what : what()}`)
    await sleep(everyMs)
  }
}
