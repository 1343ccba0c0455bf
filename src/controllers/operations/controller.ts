import type { Machine } from '../../api/machine-schema.ts'
import { finish, isFinished, operationSite } from '../../api/operation.ts'
import type { MachineOperation } from '../../api/operation-schema.ts'
import { hasCode } from '../../common/errors.ts'
import type { WatchEvent } from '../../store/store.ts'
import { type LoopMetrics, ReconcileLoop } from '../loop.ts'
import { chooseTargets, scheduleTargets, summarize } from './planning.ts'
import { StatusWriter } from './status-writer.ts'
import { type TargetContext, TargetRun } from './target.ts'

export interface OperationControllerOptions extends Omit<TargetContext, 'writer'> {
  metrics: LoopMetrics
  /** From memory. */
  machineNamed: (name: string) => Machine | undefined
}

/** Across all operations; each holds one connection to a BMC. */
const MAX_ACTIVE_TARGETS = 2000

/** Carries out this site's MachineOperations: one loop decides whose turn it is, another does the machines' work. */
export class OperationController implements AsyncDisposable {
  readonly #options: OperationControllerOptions
  readonly #writer: StatusWriter
  readonly #operations: ReconcileLoop
  readonly #targets: ReconcileLoop
  /** May lag behind the store, which can only make an operation wait longer. */
  readonly #unfinished = new Map<string, MachineOperation>()
  /** By operation: the keys that were handed to the targets' loop. */
  readonly #launched = new Map<string, Set<string>>()
  /** Operations that an earlier one holds up. */
  readonly #waiting = new Set<string>()
  #lastQueuedAt = 0

  constructor(options: OperationControllerOptions) {
    const { store, report, metrics } = options
    this.#options = options
    this.#writer = new StatusWriter(store, (resource) => this.onEvent({ type: 'put', resource }))
    // One worker, so that operations take their places in the order of their arrival.
    this.#operations = new ReconcileLoop({
      name: 'operations',
      workers: 1,
      report,
      metrics,
      reconcile: (name) => this.#reconcile(name),
    })
    this.#targets = new ReconcileLoop({
      name: 'operation-targets',
      workers: MAX_ACTIVE_TARGETS,
      report,
      metrics,
      reconcile: (key, signal) => this.#reconcileTarget(key, signal),
    })
  }

  onEvent({ type, resource }: WatchEvent<MachineOperation>): void {
    const { name, uid } = resource.metadata
    const known = this.#unfinished.get(name)
    if (type === 'delete' || isFinished(resource) || known?.metadata.uid !== uid) this.#forget(name)
    const { queuedAt, site } = resource.status ?? {}
    if (type === 'put' && site === this.#options.site && queuedAt !== undefined && !isFinished(resource)) {
      this.#unfinished.set(name, resource)
      this.#lastQueuedAt = Math.max(this.#lastQueuedAt, Date.parse(queuedAt))
    }
    for (const key of [name, ...this.#waiting]) this.#operations.enqueue(key)
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([this.#operations[Symbol.asyncDispose](), this.#targets[Symbol.asyncDispose]()])
  }

  #forget(name: string): void {
    for (const key of this.#launched.get(name) ?? []) this.#targets.cancel(key)
    this.#launched.delete(name)
    this.#unfinished.delete(name)
  }

  async #reconcile(name: string): Promise<{ requeueAfterMs: number } | void> {
    const { store, site, machineNamed, settings } = this.#options
    this.#waiting.delete(name)
    const operation = await store.get('MachineOperation', name)
    if (!operation) return
    if (!operation.status) return this.#accept(operation)
    if (operation.status.site !== site) return
    if (isFinished(operation)) return this.#expire(operation)
    if (operation.status.queuedAt === undefined) return this.#accept(operation)

    const { start, waitingFor } = scheduleTargets(
      operation,
      this.#unfinished.values(),
      machineNamed,
      settings.maxConcurrentMachines,
    )
    if (waitingFor) this.#waiting.add(name)
    const summary = { ...operation.status }
    summarize(summary, waitingFor)
    const isCurrent =
      start.length === 0 && summary.message === operation.status.message && !isFinished({ status: summary })
    this.#launch(isCurrent ? operation : await this.#start(operation, new Set(start), waitingFor))
  }

  /** Freezes the targets, unless the command did, so that a machine labelled later is never swept in. */
  async #accept(operation: MachineOperation): Promise<void> {
    const { store, site } = this.#options
    const { machineRef } = operation.spec
    const named = machineRef === undefined ? undefined : await store.get('Machine', machineRef)
    if (operationSite(operation, named) !== site) return
    const candidates = machineRef === undefined ? await store.list('Machine') : named ? [named] : []
    const { invalid } = operation.metadata
    const targets = invalid ? [] : (operation.status?.targets ?? chooseTargets(operation, candidates))
    const queuedAt = new Date(Math.max(Date.now(), this.#lastQueuedAt + 1)).toISOString()
    await this.#writer.write(operation, (status) => {
      Object.assign(status, { site, queuedAt, targets })
      if (targets.length > 0) return
      if (invalid) finish(status, 'InvalidSpec', invalid)
      else if (machineRef === undefined) finish(status, 'NoMatchingOwnedMachines', 'no machine of this site matches')
      else finish(status, 'MachineNotFound', `there is no machine "${machineRef}"`)
    })
  }

  #start(operation: MachineOperation, machines: Set<string>, waitingFor?: string): Promise<MachineOperation> {
    const startedAt = new Date().toISOString()
    return this.#writer.write(operation, (status) => {
      for (const target of status.targets ?? []) {
        if (!machines.has(target.machineRef) || target.phase !== 'Pending') continue
        Object.assign(target, { phase: 'InProgress', attempts: 1, startedAt, lastAttemptAt: startedAt })
      }
      summarize(status, waitingFor)
    })
  }

  #launch({ metadata: { name }, status }: MachineOperation): void {
    const launched = this.#launched.get(name) ?? new Set()
    for (const { machineRef, phase } of status?.targets ?? []) {
      const key = `${name}/${machineRef}`
      if (phase !== 'InProgress' || launched.has(key)) continue
      this.#launched.set(name, launched.add(key))
      this.#targets.enqueue(key)
    }
  }

  async #expire(operation: MachineOperation): Promise<{ requeueAfterMs: number } | void> {
    const ttlSeconds = operation.spec.ttlSecondsAfterFinished
    if (ttlSeconds === undefined) return
    const leftMs = Date.parse(operation.status?.completedAt ?? '') + ttlSeconds * 1000 - Date.now()
    if (leftMs > 0) return { requeueAfterMs: leftMs }
    await this.#options.store.commit([{ action: 'delete', resource: operation }]).catch((error: unknown) => {
      if (!hasCode(error, 'not-found')) throw error
    })
  }

  async #reconcileTarget(key: string, signal: AbortSignal): Promise<{ requeueAfterMs: number } | void> {
    const [name = '', machine] = key.split('/')
    // Never from memory: a stage that is out of date would be a second power cycle.
    const operation = await this.#options.store.get('MachineOperation', name)
    const target = operation?.status?.targets?.find(({ machineRef }) => machineRef === machine)
    if (!operation || target?.phase !== 'InProgress') return
    return new TargetRun({ ...this.#options, writer: this.#writer }, operation, target).reconcile(signal)
  }
}
