import type { Machine } from '../api/machine-schema.ts'
import { isFinished, pendingTarget, selectsMachine, traitsOf } from '../api/operation.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import type { Store } from '../store/store.ts'

/** The unfinished installs, by the machines that they have yet to finish. */
export async function installsUnderWay(store: Store, machines: Machine[]): Promise<Map<string, MachineOperation>> {
  return installsAmong(await store.list('MachineOperation'), machines)
}

export function installsAmong(operations: MachineOperation[], machines: Machine[]): Map<string, MachineOperation> {
  return unfinishedAmong(
    operations.filter((one) => traitsOf(one).installs),
    machines,
  )
}

/** Rescues and erasures, in the same way. */
export function maintenanceAmong(operations: MachineOperation[], machines: Machine[]): Map<string, MachineOperation> {
  return unfinishedAmong(
    operations.filter((one) => traitsOf(one).needsNetboot && !traitsOf(one).installs),
    machines,
  )
}

function unfinishedAmong(operations: MachineOperation[], machines: Machine[]): Map<string, MachineOperation> {
  const found = new Map<string, MachineOperation>()
  const uids = new Map(machines.map(({ metadata }) => [metadata.name, metadata.uid]))
  for (const operation of operations) {
    if (isFinished(operation)) continue
    const covered =
      operation.status?.targets ?? machines.filter((machine) => selectsMachine(operation, machine)).map(pendingTarget)
    for (const { machineRef, machineUid, phase } of covered) {
      const isMeant = uids.has(machineRef) && (machineUid ?? uids.get(machineRef)) === uids.get(machineRef)
      if (isMeant && !isFinished({ status: { phase } })) found.set(machineRef, operation)
    }
  }
  return found
}
