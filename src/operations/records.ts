import { quoted } from '../api/names.ts'
import { isFinished, operationSite } from '../api/operation.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import { InputError } from '../common/errors.ts'
import { retryOnConflict } from '../store/modify.ts'
import { nameHint } from '../store/name-hint.ts'
import type { Change, Store } from '../store/store.ts'

export async function requireOperation(store: Store, name: string): Promise<MachineOperation> {
  const operation = await store.get('MachineOperation', name)
  if (operation) return operation
  const hint = await nameHint(store, 'MachineOperation', name, 'see "metalman operation list"')
  throw new InputError('no-such-operation', `there is no operation ${quoted(name)}`, { hint })
}

/** Oldest first. */
export async function listOperations(store: Store, filter: { site?: string }): Promise<MachineOperation[]> {
  const createdAt = ({ metadata }: MachineOperation): number => Date.parse(metadata.creationTimestamp ?? '')
  const operations = (await store.list('MachineOperation')).sort((one, other) => createdAt(one) - createdAt(other))
  if (filter.site === undefined) return operations
  const machines = new Map((await store.list('Machine')).map((machine) => [machine.metadata.name, machine]))
  return operations.filter((one) => operationSite(one, machines.get(one.spec.machineRef ?? '')) === filter.site)
}

/** Deletes exactly the operations given, which cancels those under way, and gives each as it last was. */
export function deleteOperations(
  store: Store,
  operations: MachineOperation[],
  options: { dryRun?: boolean },
): Promise<MachineOperation[]> {
  return retryOnConflict(async () => {
    const latest: MachineOperation[] = []
    const deletions: Change[] = []
    for (const operation of operations) {
      const current = await store.get('MachineOperation', operation.metadata.name)
      const isThere = current !== undefined && current.metadata.uid === operation.metadata.uid
      if (isThere) deletions.push({ action: 'delete', resource: current })
      latest.push(isThere ? current : operation)
    }
    await store.commit(deletions, options)
    return latest
  })
}

/** The machines that it has begun on and not finished with. */
export function machinesUnderWay({ status }: Pick<MachineOperation, 'status'>): string[] {
  const begun = (status?.targets ?? []).filter((target) => target.phase !== 'Pending')
  return begun.filter((target) => !isFinished({ status: target })).map(({ machineRef }) => machineRef)
}
