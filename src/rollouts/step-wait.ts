// How a rollout waits: saying what for, sure of its lock, and through restarts of the API and of kubelets.
import { formatDuration } from '../common/duration.ts'
import { errorMessage, isTransient, OperatorError } from '../common/errors.ts'
import { poll } from '../common/wait.ts'

const POLL_MS = 1000

export interface WaitContext {
  signal: AbortSignal
  /** Told what is being waited for. */
  detail?: (text: string) => void
  /** Called before each try. */
  confirm?: () => Promise<void>
}

/** Repeats `attempt` while it names something to wait for, or its failure is transient. Fails with `gave-up`. */
export async function pollUntilDone(
  { signal, detail, confirm }: WaitContext,
  limitMs: number,
  attempt: () => Promise<string | void>,
): Promise<void> {
  let obstacle = ''
  const isDone = await poll({ everyMs: POLL_MS, limitMs, signal }, async () => {
    try {
      await confirm?.()
      obstacle = (await attempt()) ?? ''
    } catch (error) {
      if (!isTransient(error)) throw error
      obstacle = errorMessage(error)
    }
    if (obstacle) detail?.(obstacle)
    return !obstacle
  })
  if (!isDone) throw new OperatorError('gave-up', `gave up after ${formatDuration(limitMs)}: ${obstacle}`)
}

/** The result of `read`, as soon as the API gives it. */
export async function retryTransient<T>(context: WaitContext, limitMs: number, read: () => Promise<T>): Promise<T> {
  let result: T | undefined
  await pollUntilDone(context, limitMs, async () => void (result = await read()))
  return result as T
}
