import type { MachineOperation } from '../api/operation-schema.ts'
import { formatDuration } from '../common/duration.ts'
import { TimeoutError } from '../common/errors.ts'
import { describeProgress } from '../inventory/operations/progress.ts'
import { waitForOperation } from '../inventory/operations/wait.ts'
import type { Store } from '../store/store.ts'
import type { WatchOptions } from '../store/watch-until.ts'
import { timeLimitFlag } from './flags.ts'
import { ProgressLine } from './progress.ts'
import { interruptSignal } from './signals.ts'

export const waitTimeoutFlag = { timeout: timeLimitFlag('How long to wait', '30m') }

export interface Waiting extends WatchOptions, Disposable {
  progress: ProgressLine
}

/** A progress line, and a signal that aborts at Ctrl-C or, with a TimeoutError, once the time is up. */
export function startWaiting(timeoutMs: number, warn: WatchOptions['warn']): Waiting {
  const deadline = new AbortController()
  const reason = new TimeoutError('timed-out', `timed out after ${formatDuration(timeoutMs)}`)
  const timer = setTimeout(() => deadline.abort(reason), timeoutMs)
  const progress = new ProgressLine()
  return {
    signal: AbortSignal.any([deadline.signal, interruptSignal()]),
    progress,
    warn(message) {
      progress[Symbol.dispose]()
      warn(message)
    },
    [Symbol.dispose]() {
      clearTimeout(timer)
      progress[Symbol.dispose]()
    },
  }
}

/** `waitForOperation` with a progress line. */
export async function followOperation(
  store: Store,
  operation: MachineOperation,
  timeoutMs: number,
  warn: WatchOptions['warn'],
): Promise<MachineOperation> {
  using waiting = startWaiting(timeoutMs, warn)
  const onProgress = (latest: MachineOperation): void =>
    waiting.progress.update(`operation/${latest.metadata.name}: ${describeProgress(latest) ?? 'waiting to start'}`)
  return await waitForOperation(store, operation, { ...waiting, onProgress })
}
