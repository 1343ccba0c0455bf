// Machines that are under way come first: another begins only when the server has time for it.
import pLimit from 'p-limit'
import { sleep, unlessAborted } from '../common/wait.ts'

/** The work that a machine brings comes later, so even an idle server begins no more than 50 a second. */
const SPACING_MS = 20
/** Node accepts one connection in each turn of its event loop, and an install makes about this many. */
const TURNS = 16
const BUSY_SHARE = 0.8
/** A server that is always busy still begins some. */
const LONGEST_WAIT_MS = 2000

/** So many begin at once after a quiet time, since they overload no server. */
export const BURST = { machines: 25, afterMs: 10_000 }

async function calm(): Promise<void> {
  for (const until = performance.now() + LONGEST_WAIT_MS; performance.now() < until;) {
    const before = performance.eventLoopUtilization()
    await sleep(SPACING_MS)
    if (performance.eventLoopUtilization(before).utilization < BUSY_SHARE) break
  }
  for (let turn = 0; turn < TURNS; turn++) await new Promise((resolve) => setImmediate(resolve))
}

export class Admission {
  readonly #oneAtATime = pLimit(1)
  #burstLeft = 0
  #admittedAt = -Infinity

  /** How many machines wait to begin. */
  get waiting(): number {
    return this.#oneAtATime.pendingCount
  }

  turn(signal: AbortSignal): Promise<void> {
    const admitted = new Promise<void>((admit) => {
      void this.#oneAtATime(async () => {
        admit()
        if (performance.now() - this.#admittedAt > BURST.afterMs) this.#burstLeft = BURST.machines
        this.#admittedAt = performance.now()
        if (!signal.aborted && --this.#burstLeft <= 0) await calm()
      })
    })
    return unlessAborted(admitted, signal)
  }
}
