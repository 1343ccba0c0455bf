import type { Machine } from '../api/machine-schema.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import { formatDuration } from '../common/duration.ts'
import { hasCode, TimeoutError } from '../common/errors.ts'
import { timeLimit } from '../common/wait.ts'
import { waitForOperations } from '../operations/wait-all.ts'
import { type OperationWaitOptions, waitForOperation } from '../operations/wait.ts'
import type { Store } from '../store/store.ts'
import type { WatchOptions } from '../store/watch-until.ts'
import { timeLimitFlag } from './flags/common.ts'
import { interruptSignal } from './signals.ts'
import { ProgressLine } from './views/progress.ts'
import { stageRows } from './views/stage-rows.ts'
import { openStageView } from './views/stages.ts'
import { inOneLine } from './views/table.ts'
import { printVerdicts, uninstalled } from './views/verdicts.ts'

export const waitTimeoutFlag = { timeout: timeLimitFlag('How long to wait', '30m') }

export interface Waiting extends WatchOptions, Disposable {
  progress: ProgressLine
}

/** A progress line, and a signal that aborts at Ctrl-C or, with a TimeoutError, once the time is up. */
export function startWaiting(timeoutMs: number, warn: WatchOptions['warn']): Waiting {
  const reason = new TimeoutError('timed-out', `timed out after ${formatDuration(timeoutMs)}`)
  const limit = timeLimit(timeoutMs, () => reason, interruptSignal())
  const progress = new ProgressLine()
  return {
    signal: limit.signal,
    progress,
    warn(message) {
      progress[Symbol.dispose]()
      warn(inOneLine(message))
    },
    [Symbol.dispose]() {
      limit[Symbol.dispose]()
      progress[Symbol.dispose]()
    },
  }
}

type Show = (operations: MachineOperation[], machines: ReadonlyMap<string, Machine>) => void

/** Shows each machine's stage during `wait`, and afterwards why any was not installed. */
async function withStages<T>(
  store: Store,
  operations: MachineOperation[],
  timeoutMs: number,
  wait: (waiting: Waiting, show: Show) => Promise<T>,
): Promise<T> {
  let [latest, isInterrupted] = [operations, false]
  try {
    await using view = await openStageView()
    using waiting = startWaiting(timeoutMs, (message) => view.print(`warning: ${message}`))
    return await wait(waiting, (all, machines) => {
      latest = all
      view.show(all.flatMap((operation) => stageRows(operation, machines)))
    })
  } catch (error) {
    isInterrupted = hasCode(error, 'interrupted')
    throw error
  } finally {
    if (!isInterrupted) await printVerdicts(store, uninstalled(latest))
  }
}

export function followOperation(
  store: Store,
  operation: MachineOperation,
  timeoutMs: number,
  isEnough?: OperationWaitOptions['isEnough'],
): Promise<MachineOperation> {
  return withStages(store, [operation], timeoutMs, (waiting, show) =>
    waitForOperation(store, operation, {
      ...waiting,
      isEnough,
      onProgress: (latest, machines) => show([latest], machines),
    }),
  )
}

/** `onSeen` is told the operations as they change; by the end, their records may have been deleted. */
export function followOperations(
  store: Store,
  operations: MachineOperation[],
  timeoutMs: number,
  onSeen?: (latest: MachineOperation[]) => void,
): Promise<void> {
  return withStages(store, operations, timeoutMs, (waiting, show) =>
    waitForOperations(store, operations, {
      ...waiting,
      onProgress(latest, machines) {
        onSeen?.(latest)
        show(latest, machines)
      },
    }),
  )
}
