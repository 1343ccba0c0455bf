import { pause } from '../common/abort.ts'
import { formatDuration } from '../common/duration.ts'
import { errorMessage, OperatorError } from '../common/errors.ts'
import { isApiAway } from '../kube/errors.ts'

const POLL_MS = 1000

export interface Patience {
  signal: AbortSignal
  /** Told what is being waited for. */
  detail: (text: string) => void
  /** Called before each try. */
  confirm?: () => Promise<void>
}

/** Repeats `attempt` while it names something to wait for, and through restarts of the API and of kubelets. */
export async function persevere(
  { signal, detail, confirm }: Patience,
  limitMs: number,
  attempt: () => Promise<string | void>,
): Promise<void> {
  for (const deadline = Date.now() + limitMs; ; await pause(POLL_MS, signal)) {
    signal.throwIfAborted()
    let obstacle: string | void
    try {
      await confirm?.()
      obstacle = await attempt()
    } catch (error) {
      if (!isApiAway(error)) throw error
      obstacle = errorMessage(error)
    }
    if (!obstacle) return
    detail(obstacle)
    if (Date.now() > deadline)
      throw new OperatorError('gave-up', `gave up after ${formatDuration(limitMs)}: ${obstacle}`)
  }
}

/** The result of `read`, as soon as the API gives it. */
export async function patiently<T>(patience: Patience, limitMs: number, read: () => Promise<T>): Promise<T> {
  let result: T | undefined
  await persevere(patience, limitMs, async () => void (result = await read()))
  return result as T
}
