// An install's record lives on its machine, so that a packet needs only the machine to know what to boot.
import { type MachineStatus, setPhase } from '../api/install.ts'
import type { InstallStatus } from '../api/install-status.ts'
import type { Machine } from '../api/machine-schema.ts'
import { isoNow } from '../common/clock.ts'
import { modify } from '../store/modify.ts'
import type { Store } from '../store/store.ts'
import { type InstallEvent, next } from './transition.ts'

/** Records what goes with an event and decides no stage, such as the join's progress. It may run more than once. */
export type Note = (install: Pick<InstallStatus, 'message' | 'join' | 'updatedAt'>, status: MachineStatus) => unknown

/** Changes `status` in place. False if the event does not apply. */
export function applyEvent(status: MachineStatus, operationUid: string, event: InstallEvent, note?: Note): boolean {
  const state = next(status, operationUid, event, isoNow())
  if (!state?.install) return false
  Object.assign(status, state)
  note?.(state.install, status)
  setPhase(status)
  return true
}

/** Stores an event of that operation's install, atomically. False if it does not apply. */
export async function advance(
  store: Store,
  { metadata: { name, uid } }: Machine,
  operationUid: string,
  event: InstallEvent,
  note?: Note,
): Promise<boolean> {
  let isApplied = false
  await modify(store, { kind: 'Machine', key: name, part: 'status' }, (current) => {
    const status = current.status ?? {}
    isApplied = current.metadata.uid === uid && applyEvent(status, operationUid, event, note)
    if (isApplied) current.status = status
  })
  return isApplied
}
