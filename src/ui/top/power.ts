import type { Machine } from '../../api/machine-schema.ts'
import { FINAL_BMC_ERRORS } from '../../bmc/bmc.ts'
import { type BmcResult, onEachBmc } from '../../bmc/each.ts'
import { errorCode } from '../../common/errors.ts'
import type { Store } from '../../store/store.ts'

const BOUNDS = { concurrency: 16, timeoutMs: 15_000 }
const FRESH_MS = 30_000

/** Asks only the BMCs that are on the screen. One that has refused the login is not asked again, lest it lock. */
export class PowerReadings implements AsyncDisposable {
  readonly states: Map<string, string> = new Map()
  readonly #store: Store
  readonly #dueAt = new Map<string, number>()
  readonly #stop = new AbortController()
  #round: Promise<unknown> | undefined

  constructor(store: Store) {
    this.#store = store
  }

  /** Resolves when the round that is under way has ended. */
  refresh(machines: Machine[]): Promise<unknown> {
    const isDue = ({ metadata, spec }: Machine): boolean =>
      spec.host.netboot.redfish !== undefined && (this.#dueAt.get(metadata.name) ?? 0) <= Date.now()
    const onResult = (result: BmcResult<string>): void => {
      const isFinal = 'error' in result && FINAL_BMC_ERRORS.has(errorCode(result.error) ?? '')
      this.#dueAt.set(result.name, isFinal ? Infinity : Date.now() + FRESH_MS)
      this.states.set(result.name, 'value' in result ? result.value : '?')
    }
    const options = { ...BOUNDS, signal: this.#stop.signal, warn: () => {}, onResult }
    this.#round ??= onEachBmc(this.#store, machines.filter(isDue), options, (bmc) => bmc.powerState()).finally(
      () => (this.#round = undefined),
    )
    return this.#round
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stop.abort()
    await this.#round
  }
}
