// Power changes that succeed when the state was seen, not when the BMC said yes.
import { setTimeout as sleep } from 'node:timers/promises'
import { formatDuration } from '../common/duration.ts'
import { errorCode, errorMessage, OperatorError, TimeoutError } from '../common/errors.ts'
import { type Bmc, FINAL_BMC_ERRORS, type SettledPower } from './bmc.ts'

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

function isPassing(error: unknown): boolean {
  return error instanceof OperatorError && !FINAL_BMC_ERRORS.has(error.code)
}

/** The BMC obeys only the signal that it was opened with, and a slow reading must not outlast a shorter wait. */
function readState(bmc: Bmc, signal: AbortSignal): Promise<string> {
  return new Promise((resolve, reject) => {
    const stop = (): void => reject(signal.reason as Error)
    signal.addEventListener('abort', stop, { once: true })
    void bmc
      .powerState()
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', stop))
  })
}

/**
 * Resolves once the BMC reports exactly `wanted`. Rejects with the signal's reason; if that is a TimeoutError, with one
 * of the same code that adds what was last seen.
 */
export async function waitForPower(bmc: Bmc, wanted: SettledPower, options: WaitOptions): Promise<void> {
  const { signal, pollMs = SLOWEST_POLL_MS } = options
  let lastSeen = 'it was never read'
  for (let pause = FIRST_POLL_MS; !signal.aborted; pause *= 1.5) {
    try {
      const state = await readState(bmc, signal)
      if (state === wanted) return
      lastSeen = `it is still ${state}`
    } catch (error) {
      if (signal.aborted) break
      if (!isPassing(error)) throw error
      lastSeen = errorMessage(error)
    }
    await sleep(Math.min(pause, pollMs), undefined, { signal }).catch(() => undefined)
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
async function shutDown(bmc: Bmc, gracePeriodMs: number, options: WaitOptions): Promise<string | undefined> {
  const grace = new AbortController()
  const timer = setTimeout(() => grace.abort(), gracePeriodMs)
  try {
    await bmc.requestPower('shutdown')
    await waitForPower(bmc, 'Off', { ...options, signal: AbortSignal.any([options.signal, grace.signal]) })
    return undefined
  } catch (error) {
    if (options.signal.aborted) throw error
    if (error === grace.signal.reason) return `the system did not shut down within ${formatDuration(gracePeriodMs)}`
    if (isPassing(error) || errorCode(error) === 'bmc-unsupported') return errorMessage(error)
    throw error
  } finally {
    clearTimeout(timer)
  }
}

export async function powerOff(bmc: Bmc, options: PowerOffOptions): Promise<void> {
  if ((await bmc.powerState()) === 'Off') return
  if (options.gracePeriodMs) {
    const obstacle = await shutDown(bmc, options.gracePeriodMs, options)
    if (obstacle === undefined) return
    options.warn(`${obstacle}; forcing the power off`)
  }
  await bmc.requestPower('force-off')
  await waitForPower(bmc, 'Off', options)
}
