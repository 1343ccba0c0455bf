import type { Machine } from '../../api/machine-schema.ts'
import { isoNow } from '../../common/clock.ts'
import { modify } from '../../store/modify.ts'
import type { Store } from '../../store/store.ts'
import { applyMaintenanceEvent, type MaintenanceEvent } from './transition.ts'

/** Stores an event of that operation's rescue or erasure, atomically. False if it does not apply. */
export async function advanceMaintenance(
  store: Store,
  { metadata: { name, uid } }: Machine,
  operationUid: string,
  event: MaintenanceEvent,
): Promise<boolean> {
  let isApplied = false
  await modify(store, { kind: 'Machine', key: name, part: 'status' }, (current) => {
    const status = current.status ?? {}
    isApplied = current.metadata.uid === uid && applyMaintenanceEvent(status, operationUid, event, isoNow())
    if (isApplied) current.status = status
  })
  return isApplied
}
