import type { MachineOperation } from '../api/operation-schema.ts'
import { formatDuration } from '../common/duration.ts'
import { TimeoutError } from '../common/errors.ts'
import { waitForOperations } from '../inventory/operations/provision-all.ts'
import { waitForOperation } from '../inventory/operations/wait.ts'
import type { Store } from '../store/store.ts'
import type { WatchOptions } from '../store/watch-until.ts'
import { timeLimitFlag } from './flags.ts'
import { ProgressLine } from './progress.ts'
import { interruptSignal } from './signals.ts'
import { stageRows } from './stage-rows.ts'
import { openStageView } from './stage-view.ts'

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

/** `waitForOperation`, showing each machine's stage. */
export async function followOperation(
  store: Store,
  operation: MachineOperation,
  timeoutMs: number,
): Promise<MachineOperation> {
  await using view = await openStageView()
  using waiting = startWaiting(timeoutMs, (message) => view.print(`warning: ${message}`))
  return await waitForOperation(store, operation, {
    ...waiting,
    onProgress: (latest, machines) => view.show(stageRows(latest, machines)),
  })
}

/** `waitForOperations`, showing each machine's stage. */
export async function followOperations(store: Store, operations: MachineOperation[], timeoutMs: number): Promise<void> {
  await using view = await openStageView()
  using waiting = startWaiting(timeoutMs, (message) => view.print(`warning: ${message}`))
  await waitForOperations(store, operations, {
    ...waiting,
    onProgress: (all, machines) => view.show(all.flatMap((operation) => stageRows(operation, machines))),
  })
}
