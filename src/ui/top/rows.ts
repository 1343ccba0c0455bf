import { bootNicsOf, recordedRefusal } from '../../api/machine.ts'
import type { Machine } from '../../api/machine-schema.ts'
import type { MachineOperation } from '../../api/operation-schema.ts'
import { isSuperseded } from '../../api/operation.ts'
import { type StageRow, stageRows } from '../views/stage-rows.ts'

export interface FleetRow {
  name: string
  phase?: string
  power?: string
  stage?: string
  /** From 0 to 1, where it is known. */
  progress?: number
  /** Its last error, or else what it is doing. */
  message?: string
  needsAttention: boolean
}

/** Those that need attention first, then those at work, each by name. */
export function fleetRows(
  machines: Map<string, Machine>,
  operations: Iterable<MachineOperation>,
  power: ReadonlyMap<string, string>,
): FleetRow[] {
  const latest = new Map<string, StageRow>()
  const inOrder = [...operations].sort((one, other) =>
    (one.status?.queuedAt ?? '9') < (other.status?.queuedAt ?? '9') ? -1 : 1,
  )
  for (const operation of inOrder) {
    for (const [index, row] of stageRows(operation, machines).entries()) {
      const [target, machine] = [operation.status?.targets?.[index], machines.get(row.machine)]
      if (!target || !machine || target.machineUid !== machine.metadata.uid) continue
      if (latest.get(row.machine)?.state === 'InProgress') continue
      if (target.reason === 'Cancelled' || isSuperseded(target, machine)) latest.delete(row.machine)
      else latest.set(row.machine, row)
    }
  }
  const rows = [...machines].map(([name, machine]): FleetRow => {
    const { status } = machine
    const work = latest.get(name)?.state === 'Complete' ? undefined : latest.get(name)
    const refusal = recordedRefusal(machine)
    const needsAttention =
      work?.state === 'Failed' || refusal !== undefined || ['Failed', 'NotReady'].includes(status?.phase ?? '')
    const message = refusal ?? (work?.detail || status?.message)
    return {
      name,
      phase: status?.phase,
      power: power.get(name),
      stage: work?.stage,
      progress: work?.fraction,
      message,
      needsAttention,
    }
  })
  const urgency = (row: FleetRow): number => (row.needsAttention ? 0 : row.stage ? 1 : 2)
  const byName = new Intl.Collator('en', { numeric: true })
  return rows.sort((one, other) => urgency(one) - urgency(other) || byName.compare(one.name, other.name))
}

/** Every word must be in the row, or in the machine's labels, MACs or addresses. */
export function matchesFilter(row: FleetRow, machine: Machine | undefined, filter: string): boolean {
  const labels = Object.entries(machine?.metadata.labels ?? {}).map((pair) => pair.join('='))
  const addresses = machine ? bootNicsOf(machine).flatMap(({ mac, ipv4 }) => [mac, ipv4]) : []
  const text = [row.name, row.phase, row.power, row.stage, row.message, ...labels, ...addresses].join(' ').toLowerCase()
  return filter
    .toLowerCase()
    .split(' ')
    .every((word) => text.includes(word))
}
