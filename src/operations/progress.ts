import { milestone, withCondition } from '../api/conditions.ts'
import type { MachineOperation, OperationStatus, OperationTarget } from '../api/operation-schema.ts'
import { finish, traitsOf } from '../api/operation.ts'
import { someOf } from '../common/some-of.ts'

const MAX_NAMED_FAILURES = 10
/** With the stages that come after each. */
const MILESTONES = [
  ['BootImageWritten', ['ClearingOverride', 'WaitingFirstBoot', 'WaitingJoin']],
  ['CloudInitDone', ['WaitingJoin']],
] as const

/** Such as `3/5 done, 1 failed`; undefined until a server has fixed the targets. */
export function describeProgress({ status }: MachineOperation): string | undefined {
  const targets = status?.targets ?? []
  const count = (wanted: string): number => targets.filter(({ phase }) => phase === wanted).length
  const failed = count('Failed') > 0 ? `, ${count('Failed')} failed` : ''
  return targets.length > 0 ? `${count('Complete')}/${targets.length} done${failed}` : undefined
}

/** Why it failed, or else how far it is. */
export function describeTarget({ phase, stage, reason, message }: OperationTarget): string {
  return [(phase === 'Failed' ? reason : stage) ?? phase, message].filter(Boolean).join(': ')
}

/** Each is true once every machine of an install is past it. */
function noteMilestones(status: OperationStatus): void {
  const targets = status.targets?.filter(({ hardware }) => hardware) ?? []
  for (const [type, stages] of targets.length > 0 ? MILESTONES : []) {
    const short = targets.filter(({ phase, stage }) => phase !== 'Complete' && !stages.some((one) => one === stage))
    const hasFailed = short.some(({ phase }) => phase === 'Failed')
    status.conditions = withCondition(status.conditions, milestone(type, short.length === 0, hasFailed, false))
  }
}

/** Brings the operation's own phase and message in line with its targets. */
export function summarize(operation: MachineOperation, status: OperationStatus, waitingFor?: string): void {
  const { targets = [] } = status
  if (traitsOf(operation).installs) noteMilestones(status)
  const failed = targets.filter(({ phase }) => phase === 'Failed').map(({ machineRef }) => machineRef)
  const complete = targets.filter(({ phase }) => phase === 'Complete').length
  const failures = failed.length > 0 ? `, ${failed.length} failed (${someOf(failed, MAX_NAMED_FAILURES)})` : ''
  const progress = `${complete} of ${targets.length} done${failures}`
  if (complete + failed.length === targets.length) {
    return finish(status, failed.length > 0 ? 'TargetFailed' : 'Succeeded', progress)
  }
  if (targets.some(({ phase }) => phase !== 'Pending')) {
    status.phase = 'InProgress'
    status.startedAt ??= new Date().toISOString()
  }
  const obstacle = status.halt ? `halted: ${status.halt.message}` : waitingFor && `waiting for ${waitingFor}`
  status.message = obstacle ? `${progress}; ${obstacle}` : progress
}
