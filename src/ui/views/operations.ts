import { describeScope } from '../../api/operation.ts'
import type { MachineOperation } from '../../api/operation-schema.ts'
import { formatDuration } from '../../common/duration.ts'
import { describeProgress } from '../../operations/progress.ts'
import { formatTable, inOneLine, printable } from './table.ts'

function elapsed(from: string | undefined, to?: string): string | undefined {
  return from && formatDuration((to ? Date.parse(to) : Date.now()) - Date.parse(from))
}

export function formatOperations(operations: MachineOperation[]): string {
  const rows = operations.map((operation) => [
    operation.metadata.name,
    operation.spec.operationKind,
    operation.status?.halt ? 'Halted' : (operation.status?.phase ?? 'Pending'),
    elapsed(operation.metadata.creationTimestamp),
    describeScope(operation),
    describeProgress(operation),
    operation.spec.run,
  ])
  return formatTable(['NAME', 'KIND', 'PHASE', 'AGE', 'MACHINES', 'PROGRESS', 'RUN'], rows)
}

/** The operation's row, its message, and a row for each machine. */
export function formatOperation(operation: MachineOperation): string {
  const { message = '', targets = [] } = operation.status ?? {}
  const rows = targets.map((target) => [
    target.machineRef,
    target.phase,
    target.stage,
    String(target.attempts),
    elapsed(target.startedAt, target.completedAt),
    inOneLine([target.reason, target.message].filter(Boolean).join(': ')),
  ])
  const table = rows.length > 0 && formatTable(['MACHINE', 'PHASE', 'STAGE', 'ATTEMPTS', 'TIME', 'MESSAGE'], rows)
  return [formatOperations([operation]), printable(inOneLine(message)), table].filter(Boolean).join('\n\n')
}
