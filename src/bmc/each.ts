// One action on the BMCs of many machines.
import { bmcKey } from '../api/bmc-address.ts'
import type { Machine } from '../api/machine-schema.ts'
import { formatDuration } from '../common/duration.ts'
import { errorCode, OperatorError, TimeoutError } from '../common/errors.ts'
import type { Store } from '../store/store.ts'
import type { Bmc } from './bmc.ts'
import { bmcPasswordOf, bmcSpecOf, openMachineBmc } from './open.ts'

export type BmcResult<T> = { name: string; value: T } | { name: string; error: unknown }

export type BmcAction<T> = (
  bmc: Bmc,
  turn: { machine: Machine; signal: AbortSignal; warn: (message: string) => void },
) => Promise<T>

export interface EachBmcOptions<T> {
  /** How many BMCs are worked on at once. */
  concurrency: number
  /** For each machine, from the start of its turn. */
  timeoutMs: number
  signal: AbortSignal
  warn: (message: string, name: string) => void
  /** Called as each machine ends. */
  onResult?: (result: BmcResult<T>) => void
}

async function takeTurn<T>(
  store: Store,
  machine: Machine,
  { timeoutMs, ...options }: EachBmcOptions<T>,
  action: BmcAction<T>,
): Promise<T> {
  const { name } = machine.metadata
  const limit = new AbortController()
  const expire = (): void =>
    limit.abort(new TimeoutError('bmc-timeout', `BMC of ${name} timed out after ${formatDuration(timeoutMs)}`))
  const timer = setTimeout(expire, timeoutMs)
  const signal = AbortSignal.any([options.signal, limit.signal])
  const warn = (message: string): void => options.warn(message, name)
  try {
    await using bmc = await openMachineBmc(store, machine, { signal, warn })
    return await action(bmc, { machine, signal, warn })
  } finally {
    clearTimeout(timer)
  }
}

function groupByBmc(machines: Machine[]): Machine[][] {
  const groups = new Map<string | Machine, Machine[]>()
  for (const machine of machines) {
    const key = bmcKey(machine) ?? machine
    groups.set(key, [...(groups.get(key) ?? []), machine])
  }
  return [...groups.values()]
}

/** Gives one result for each machine, in their order, once every session is closed. A BMC gets one action at a time. */
export async function onEachBmc<T>(
  store: Store,
  machines: Machine[],
  options: EachBmcOptions<T>,
  action: BmcAction<T>,
): Promise<BmcResult<T>[]> {
  const results = new Map<Machine, BmcResult<T>>()

  /** `refused` holds the logins that this BMC turned down, each with the machine that tried it. */
  async function attempt(machine: Machine, refused: Map<string, string>): Promise<T> {
    const { name } = machine.metadata
    if (options.signal.aborted) throw new OperatorError('interrupted', 'interrupted before its turn; nothing was sent')
    const login = JSON.stringify([bmcSpecOf(machine).username, await bmcPasswordOf(store, machine)])
    if (refused.has(login)) {
      throw new OperatorError('bmc-unauthorized', `BMC of ${name} refused the same login for ${refused.get(login)}`, {
        hint: 'it was not tried again, since that could lock the account',
      })
    }
    return takeTurn(store, machine, options, action).catch((error: unknown) => {
      if (errorCode(error) === 'bmc-unauthorized') refused.set(login, name)
      throw error
    })
  }

  const groups = groupByBmc(machines)
  const waiting = groups.values()
  async function work(): Promise<void> {
    for (const group of waiting) {
      const refused = new Map<string, string>()
      for (const machine of group) {
        const { name } = machine.metadata
        const result = await attempt(machine, refused).then(
          (value) => ({ name, value }),
          (error: unknown) => ({ name, error }),
        )
        results.set(machine, result)
        options.onResult?.(result)
      }
    }
  }
  await Promise.all(groups.slice(0, options.concurrency).map(work))
  return machines.flatMap((machine) => results.get(machine) ?? [])
}
