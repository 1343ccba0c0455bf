// Power changes that succeed when the state was seen, not when the BMC said yes.
import { formatDuration } from '../common/duration.ts'
import { errorMessage, hasCode, isFinal, OperatorError, TimeoutError } from '../common/errors.ts'
import { backoffMs, sleep, timeLimit, unlessAborted, untilStopped } from '../common/wait.ts'
import type { Bmc, SettledPower } from './bmc.ts'

const FIRST_POLL_MS = 100
const SLOWEST_POLL_MS = 2000

export interface WaitOptions {
  signal: AbortSignal
  /** The longest pause between two readings. */
  pollMs?: number
}

export interface PowerOffOptions extends WaitOptions {
  /** How long the system gets to shut down before it is forced off; by default no time at all. */
  gracePeriodMs?: number
  warn: (message: string) => void
}

function isRefusal(error: unknown): boolean {
  return hasCode(error, 'bmc-unsupported', 'bmc-refused', 'bmc-task-failed')
}

function isPassing(error: unknown): boolean {
  return error instanceof OperatorError && !isFinal(error)
}

/**
 * Resolves once the BMC reports exactly `wanted`. Rejects with the signal's reason; if that is a TimeoutError, with one
 * of the same code that adds what was last seen.
 */
export async function waitForPower(bmc: Bmc, wanted: SettledPower, options: WaitOptions): Promise<void> {
  const { signal, pollMs = SLOWEST_POLL_MS } = options
  let lastSeen = 'it was never read'
  for (let readings = 1; !signal.aborted; readings++) {
    try {
      // The BMC obeys only the signal that it was opened with, and a slow answer must not outlast a shorter wait.
      const state = await unlessAborted(bmc.powerState(), signal)
      if (state === wanted) return
      lastSeen = `it is still ${state}`
    } catch (error) {
      if (signal.aborted) break
      if (!isPassing(error)) throw error
      lastSeen = errorMessage(error)
    }
    await untilStopped(signal, () => sleep(backoffMs({ firstMs: FIRST_POLL_MS, longestMs: pollMs }, readings), signal))
  }
  const reason: unknown = signal.reason
  if (!(reason instanceof TimeoutError)) throw reason
  throw new TimeoutError(reason.code, `${reason.message}, waiting for the power to be ${wanted}: ${lastSeen}`, {
    hint: reason.hint,
    cause: reason,
  })
}

export async function powerOn(bmc: Bmc, options: WaitOptions): Promise<void> {
  if ((await bmc.powerState()) === 'On') return
  await bmc.requestPower('on')
  await waitForPower(bmc, 'On', options)
}

/** Resolves to why the system is not off, or to undefined once it is. */
async function awaitShutdown(bmc: Bmc, request: Promise<void>, options: PowerOffOptions): Promise<string | undefined> {
  const { gracePeriodMs = 0 } = options
  const late = new Error(`the system did not shut down within ${formatDuration(gracePeriodMs)}`)
  using grace = timeLimit(gracePeriodMs, () => late, options.signal)
  const { signal } = grace
  try {
    await unlessAborted(request, signal).catch((error: unknown) => {
      // A request whose answer was lost may have arrived, so the system still gets its time.
      if (!isPassing(error) || isRefusal(error)) throw error
    })
    await waitForPower(bmc, 'Off', { ...options, signal })
    return undefined
  } catch (error) {
    if (options.signal.aborted || (error !== late && !isRefusal(error))) throw error
    return errorMessage(error)
  }
}

export async function powerOff(bmc: Bmc, options: PowerOffOptions): Promise<void> {
  if ((await bmc.powerState()) === 'Off') return
  const shutdown = options.gracePeriodMs ? bmc.requestPower('shutdown') : undefined
  if (shutdown) {
    const obstacle = await awaitShutdown(bmc, shutdown, options)
    if (obstacle === undefined) return
    options.warn(`${obstacle}; forcing the power off`)
  }
  await bmc.requestPower('force-off')
  await waitForPower(bmc, 'Off', options)
  // A shutdown that is still being repeated must end now, or it could hit the system once it is on again.
  await shutdown?.catch(() => undefined)
}
