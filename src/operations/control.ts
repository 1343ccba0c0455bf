// Cancelling and resuming. Both keep the record.
import type { Machine } from '../api/machine-schema.ts'
import { finish, isFinished, operationSite, runOf } from '../api/operation.ts'
import type { MachineOperation, OperationStatus, OperationTarget } from '../api/operation-schema.ts'
import { InputError } from '../common/errors.ts'
import { retryOnConflict } from '../store/modify.ts'
import type { Change, Store } from '../store/store.ts'
import { summarize } from './progress.ts'
import { requireOperation } from './records.ts'

interface Options {
  dryRun?: boolean
}

/** The operation of that name, or else all those of the run of that name. */
export async function operationsNamed(store: Store, name: string): Promise<MachineOperation[]> {
  const own = await store.get('MachineOperation', name)
  const run = own ? [own] : (await store.list('MachineOperation')).filter(({ spec }) => spec.run === name)
  return run.length > 0 ? run : [await requireOperation(store, name)]
}

/** Edits those that are still unfinished, and gives each as it then is. */
function editUnfinished(
  store: Store,
  operations: MachineOperation[],
  options: Options,
  edit: (status: OperationStatus, at: string, operation: MachineOperation) => void,
): Promise<MachineOperation[]> {
  return retryOnConflict(async () => {
    const [latest, changes, at] = [[] as MachineOperation[], [] as Change[], new Date().toISOString()]
    for (const shown of operations) {
      const current = await store.get('MachineOperation', shown.metadata.name)
      const isThere = current !== undefined && current.metadata.uid === shown.metadata.uid
      latest.push(isThere ? current : shown)
      if (!isThere || isFinished(current)) continue
      const { machineRef } = current.spec
      // Only its site's server deletes it when its time to live is over.
      const site = operationSite(current, machineRef ? await store.get('Machine', machineRef) : undefined)
      current.status = { phase: 'Pending', site, ...current.status }
      edit(current.status, at, current)
      changes.push({ action: 'update-status', resource: current })
    }
    await store.commit(changes, options)
    return latest
  })
}

function cancelTarget(target: OperationTarget, completedAt: string): void {
  const message = target.phase === 'Pending' ? 'before it had begun' : 'half-way'
  Object.assign(target, { phase: 'Failed', reason: 'Cancelled', code: undefined, message, completedAt })
}

/** The server then stops at once, and disarms the machines that it had told to netboot. */
export function cancelOperations(
  store: Store,
  operations: MachineOperation[],
  options: Options = {},
): Promise<MachineOperation[]> {
  return editUnfinished(store, operations, options, (status, at) => {
    const { targets = [] } = status
    for (const target of targets) if (!isFinished({ status: target })) cancelTarget(target, at)
    const done = targets.filter(({ phase }) => phase === 'Complete').length
    finish(status, 'Cancelled', `cancelled with ${done} of ${targets.length} done`, at)
  })
}

/** Whether the machine waits in a run that has halted. */
export function isHeldBy({ status }: MachineOperation, machine: string): boolean {
  const isWaiting = ({ machineRef, phase }: OperationTarget): boolean => machineRef === machine && phase === 'Pending'
  return status?.halt !== undefined && status.targets?.some(isWaiting) === true
}

/** Takes the machines out of the halted runs in which they wait, since the operator has decided otherwise for them. */
export async function withdrawFromHalted(store: Store, machines: Machine[]): Promise<void> {
  const names = new Set(machines.map(({ metadata }) => metadata.name))
  const waiting = ({ halt, targets = [] }: OperationStatus): OperationTarget[] =>
    halt ? targets.filter(({ machineRef, phase }) => phase === 'Pending' && names.has(machineRef)) : []
  const holding = (await store.list('MachineOperation')).filter(({ status }) => status && waiting(status).length > 0)
  if (holding.length === 0) return
  await editUnfinished(store, holding, {}, (status, at, operation) => {
    for (const target of waiting(status)) cancelTarget(target, at)
    summarize(operation, status)
  })
}

/** Lifts the halt of the whole run, and gives its unfinished operations. Fails with `not-halted`. */
export async function resumeRun(store: Store, name: string, options: Options): Promise<MachineOperation[]> {
  const runs = new Set((await operationsNamed(store, name)).map(runOf))
  const open = (await store.list('MachineOperation')).filter((one) => runs.has(runOf(one)) && !isFinished(one))
  if (!open.some(({ status }) => status?.halt)) {
    throw new InputError('not-halted', `"${name}" ${open.length > 0 ? 'has not halted' : 'has ended'}`, {
      hint: open.length > 0 ? 'it goes on by itself' : 'ask for the install again',
    })
  }
  return editUnfinished(store, open, options, (status, resumedAt, operation) => {
    Object.assign(status, { halt: undefined, resumedAt })
    summarize(operation, status)
  })
}
