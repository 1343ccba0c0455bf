// One action on the BMCs of many machines.
import pLimit from 'p-limit'
import { bmcKey } from '../api/bmc-address.ts'
import type { Machine } from '../api/machine-schema.ts'
import { formatDuration } from '../common/duration.ts'
import { hasCode, OperatorError, TimeoutError } from '../common/errors.ts'
import { timeLimit } from '../common/wait.ts'
import type { Store } from '../store/store.ts'
import type { Bmc } from './bmc.ts'
import { bmcPasswordOf, bmcSpecOf, openMachineBmc } from './open.ts'

export type BmcResult<T> = { name: string; value: T } | { name: string; error: unknown }

export type BmcAction<T> = (
  bmc: Bmc,
  context: { machine: Machine; signal: AbortSignal; warn: (message: string) => void },
) => Promise<T>

export interface EachBmcOptions<T> {
  /** How many BMCs are worked on at once. */
  concurrency: number
  /** For each machine, from when its action starts. */
  timeoutMs: number
  signal: AbortSignal
  warn: (message: string, name: string) => void
  /** Called as each machine ends. */
  onResult?: (result: BmcResult<T>) => void
}

async function actWithinTimeout<T>(
  store: Store,
  machine: Machine,
  { timeoutMs, ...options }: EachBmcOptions<T>,
  action: BmcAction<T>,
): Promise<T> {
  const { name } = machine.metadata
  const late = `BMC of ${name} timed out after ${formatDuration(timeoutMs)}`
  using limit = timeLimit(timeoutMs, () => new TimeoutError('bmc-timeout', late), options.signal)
  const { signal } = limit
  const warn = (message: string): void => options.warn(message, name)
  await using bmc = await openMachineBmc(store, machine, { signal, warn })
  return await action(bmc, { machine, signal, warn })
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
    return actWithinTimeout(store, machine, options, action).catch((error: unknown) => {
      if (hasCode(error, 'bmc-unauthorized')) refused.set(login, name)
      throw error
    })
  }

  await pLimit(options.concurrency).map(groupByBmc(machines), async (group) => {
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
  })
  return machines.flatMap((machine) => results.get(machine) ?? [])
}
