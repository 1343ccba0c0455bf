// Which machines an operation covers, whose turn it is, and how it ended. No I/O.
import { bmcKey } from '../../api/bmc-address.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { finish, isFinished, pendingTarget, selectsMachine, traitsOf, wipeTarget } from '../../api/operation.ts'
import type { MachineOperation, OperationStatus, OperationTarget } from '../../api/operation-schema.ts'

const MAX_NAMED_FAILURES = 10

function isTargetFinished(target: OperationTarget): boolean {
  return isFinished({ status: target })
}

/** `candidates` are sorted by name. */
export function chooseTargets(operation: MachineOperation, candidates: Machine[]): OperationTarget[] {
  return candidates
    .filter((machine) => selectsMachine(operation, machine))
    .map(traitsOf(operation).isDestructive ? wipeTarget : pendingTarget)
}

export interface Schedule {
  /** Machines whose work may begin now. */
  start: string[]
  /** An earlier operation that holds some of the others up. */
  waitingFor?: string
}

/** No machine or BMC ever has two actions at once, and earlier operations go first. */
export function scheduleTargets(
  operation: MachineOperation,
  others: Iterable<MachineOperation>,
  machineNamed: (name: string) => Machine | undefined,
  limit: number,
): Schedule {
  const { targets = [], queuedAt = '' } = operation.status ?? {}
  const holders = new Map<string, string>()
  const needs = ({ machineRef }: OperationTarget): string[] => {
    const machine = machineNamed(machineRef)
    const bmc = machine && bmcKey(machine)
    return [`machine ${machineRef}`, ...(bmc ? [`bmc ${bmc}`] : [])]
  }
  const hold = (target: OperationTarget, { metadata }: MachineOperation): void => {
    for (const need of needs(target)) holders.set(need, metadata.name)
  }

  const running = targets.filter(({ phase }) => phase === 'InProgress')
  const rank = ({ machineRef }: OperationTarget): number =>
    Number(machineNamed(machineRef)?.spec.kubernetes?.role !== 'control-plane')
  // Workers wait for control planes, and would otherwise take every place while they do.
  const pending = targets.filter(({ phase }) => phase === 'Pending').sort((one, other) => rank(one) - rank(other))
  const schedule: Schedule = { start: [] }
  if (pending.length === 0 || running.length >= limit) return schedule
  for (const other of others) {
    if (other.status?.queuedAt === undefined || other.status.queuedAt >= queuedAt || isFinished(other)) continue
    for (const target of other.status.targets ?? []) if (!isTargetFinished(target)) hold(target, other)
  }
  for (const target of running) hold(target, operation)
  for (const target of pending) {
    if (running.length + schedule.start.length >= limit) break
    const holder = needs(target)
      .map((need) => holders.get(need))
      .find(Boolean)
    if (holder === undefined) {
      schedule.start.push(target.machineRef)
      hold(target, operation)
    } else if (holder !== operation.metadata.name) schedule.waitingFor = holder
  }
  return schedule
}

/** Brings the operation's own phase and message in line with its targets. One failure does not stop the others. */
export function summarize(status: OperationStatus, waitingFor: string | undefined): void {
  const { targets = [] } = status
  const failed = targets.filter(({ phase }) => phase === 'Failed').map(({ machineRef }) => machineRef)
  const complete = targets.filter(({ phase }) => phase === 'Complete').length
  const named = failed.slice(0, MAX_NAMED_FAILURES).join(', ') + (failed.length > MAX_NAMED_FAILURES ? ', ...' : '')
  const failures = failed.length > 0 ? `, ${failed.length} failed (${named})` : ''
  const progress = `${complete} of ${targets.length} done${failures}`
  if (complete + failed.length === targets.length) {
    return finish(status, failed.length > 0 ? 'TargetFailed' : 'Succeeded', progress)
  }
  if (targets.some(({ phase }) => phase !== 'Pending')) {
    status.phase = 'InProgress'
    status.startedAt ??= new Date().toISOString()
  }
  status.message = waitingFor ? `${progress}; waiting for operation "${waitingFor}"` : progress
}
