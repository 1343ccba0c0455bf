// Takes one machine of one operation through its stages.
import type { Machine } from '../../api/machine-schema.ts'
import type { MachineOperation, OperationTarget } from '../../api/operation-schema.ts'
import { siteOf } from '../../api/resource.ts'
import { type Bmc, FINAL_BMC_ERRORS } from '../../bmc/bmc.ts'
import { openMachineBmc } from '../../bmc/open.ts'
import { formatDuration } from '../../common/duration.ts'
import { describeError, OperatorError, TimeoutError } from '../../common/errors.ts'
import type { Level, Report } from '../../common/report.ts'
import type { Store } from '../../store/store.ts'
import { gracePeriodOf, STAGES } from './stages.ts'
import type { StatusWriter } from './status-writer.ts'

export interface OperationSettings {
  /** Per operation. */
  maxConcurrentMachines: number
  maxAttempts: number
  /** The longest pause between two readings of the power, and the first between two attempts. */
  pollIntervalMs: number
  powerActionTimeoutMs: number
}

export interface TargetContext {
  store: Store
  site: string
  settings: OperationSettings
  writer: StatusWriter
  report: Report
}

/** Failures that end a target at once, and the word for each. */
const FINAL_REASONS: Record<string, string> = {
  'machine-gone': 'MachineNotFound',
  'machine-moved': 'TargetNoLongerOwned',
  'bmc-missing': 'UnsupportedTarget',
}

const now = (): string => new Date().toISOString()

export class TargetRun {
  readonly #context: TargetContext
  readonly #operation: MachineOperation
  readonly #target: OperationTarget

  constructor(context: TargetContext, operation: MachineOperation, target: OperationTarget) {
    this.#context = context
    this.#operation = operation
    this.#target = target
  }

  /** Throws only when the store fails, which is no fault of the machine's and costs no attempt. */
  async reconcile(signal: AbortSignal): Promise<{ requeueAfterMs: number } | void> {
    try {
      await this.#runStages(signal)
    } catch (error) {
      if (signal.aborted || !(error instanceof OperatorError) || error.code.startsWith('store-')) throw error
      return this.#failAttempt(error)
    }
    await this.#record({ phase: 'Complete', stage: undefined, message: undefined, completedAt: now() })
    this.#report('complete', 'info', 'done')
  }

  async #runStages(cancelled: AbortSignal): Promise<void> {
    const { store, settings } = this.#context
    const operation = this.#operation
    const stages = STAGES[operation.spec.operationKind]
    const resumeAt = stages.findIndex(({ name }) => name === this.#target.stage)
    const deadline = new AbortController()
    const signal = AbortSignal.any([cancelled, deadline.signal])
    const warn = (message: string): void => this.#report('warning', 'warn', message)
    const limitMs = settings.powerActionTimeoutMs + gracePeriodOf(operation)
    const overdue = new TimeoutError('timed-out', `gave up after ${formatDuration(limitMs)}`)
    let session: Bmc | undefined
    let timer: NodeJS.Timeout | undefined
    try {
      for (const stage of stages.slice(Math.max(resumeAt, 0))) {
        if (this.#target.stage !== stage.name) {
          await this.#record({ stage: stage.name, stageStartedAt: now() })
          this.#report('stage', 'info', stage.name)
        }
        const machine = await this.#ownedMachine()
        const bmc = async (): Promise<Bmc> => (session ??= await openMachineBmc(store, machine, { signal, warn }))
        signal.throwIfAborted()
        timer = setTimeout(() => deadline.abort(overdue), limitMs)
        await stage.run({ operation, machine, bmc, signal, warn, pollMs: settings.pollIntervalMs })
        clearTimeout(timer)
      }
    } finally {
      clearTimeout(timer)
      await session?.[Symbol.asyncDispose]()
    }
  }

  async #ownedMachine(): Promise<Machine> {
    const { machineRef, machineUid } = this.#target
    const machine = await this.#context.store.get('Machine', machineRef)
    if (!machine || machine.metadata.uid !== machineUid) {
      throw new OperatorError('machine-gone', `machine "${machineRef}" was deleted`)
    }
    if (siteOf(machine) !== this.#context.site) {
      throw new OperatorError('machine-moved', `machine "${machineRef}" was moved to another site`)
    }
    return machine
  }

  async #failAttempt(error: OperatorError): Promise<{ requeueAfterMs: number } | void> {
    const { maxAttempts, pollIntervalMs } = this.#context.settings
    const { attempts } = this.#target
    const message = describeError(error)
    if (attempts < maxAttempts && !FINAL_REASONS[error.code] && !FINAL_BMC_ERRORS.has(error.code)) {
      await this.#record({ attempts: attempts + 1, lastAttemptAt: now(), message })
      this.#report('retry', 'warn', `attempt ${attempts} of ${maxAttempts} failed: ${message}`)
      return { requeueAfterMs: pollIntervalMs * attempts }
    }
    const reason = FINAL_REASONS[error.code] ?? (error instanceof TimeoutError ? 'TimedOut' : 'ExecutionFailed')
    await this.#record({ phase: 'Failed', reason, message, completedAt: now() })
    this.#report('failed', 'error', `failed: ${message}`)
  }

  async #record(fields: Partial<OperationTarget>): Promise<void> {
    await this.#context.writer.write(this.#operation, ({ targets = [] }) => {
      Object.assign(targets.find(({ machineRef }) => machineRef === this.#target.machineRef) ?? {}, fields)
    })
    Object.assign(this.#target, fields)
  }

  #report(type: string, level: Level, text: string): void {
    const { metadata, spec } = this.#operation
    const message = `${spec.operationKind} ${metadata.name}: ${text}`
    this.#context.report({ service: 'operations', type, level, message, machine: this.#target.machineRef })
  }
}
