// The end of a netboot session. Every way out of an install, a rescue or an erasure comes through here.
import { sessionOf } from '../api/install.ts'
import type { Machine } from '../api/machine-schema.ts'
import { maintenanceOf } from '../api/maintenance.ts'
import type { Bmc } from '../bmc/bmc.ts'
import { hasCode, OperatorError } from '../common/errors.ts'
import type { BootDeliveries } from '../netboot/delivery.ts'
import { isStoreFailure, type Store } from '../store/store.ts'
import { advanceMaintenance } from './maintenance/state.ts'
import { advance } from './state.ts'
import { revokeToken } from './tokens.ts'

export interface Disarming {
  store: Store
  deliveries: BootDeliveries
  machine: Machine
  /** Left out where the BMC must not be asked. */
  bmc: (() => Promise<Bmc>) | undefined
  warn: (message: string) => void
}

async function clearOverride({ deliveries, machine, bmc, warn }: Disarming): Promise<void> {
  const { delivery } = sessionOf(machine.status) ?? {}
  try {
    if (delivery && bmc) (await deliveries[delivery].disarm(await bmc())).notes.forEach((note) => warn(note))
  } catch (error) {
    if (!(error instanceof OperatorError) || hasCode(error, 'cancelled') || isStoreFailure(error)) throw error
    const what = delivery === 'VirtualMedia' ? 'eject the virtual media' : 'clear the boot override'
    warn(`could not ${what}: ${error.message}`)
  }
}

/** The override was for one boot, so a BMC that will not clear it is worth a warning and no more. */
export async function disarm(disarming: Disarming, operationUid: string): Promise<void> {
  const { store, machine } = disarming
  if (sessionOf(machine.status)?.operationUid !== operationUid) return
  await clearOverride(disarming)
  await (maintenanceOf(machine) ? advanceMaintenance : advance)(store, machine, operationUid, { type: 'disarmed' })
}

/** Safe to repeat. An erasure that has begun keeps its session and its token until the machine has finished. */
export async function endMaintenance(disarming: Disarming, operationUid: string): Promise<void> {
  const { store, machine } = disarming
  const isOver = await advanceMaintenance(store, machine, operationUid, { type: 'stopped' })
  if (isOver) await revokeToken(store, machine, operationUid)
  await disarm(disarming, operationUid)
  if (isOver) await advanceMaintenance(store, machine, operationUid, { type: 'closed' })
}

/** Safe to repeat. The session goes last, so that after a kill it shows that something is left to do. */
export async function abortInstall(
  disarming: Disarming,
  operationUid: string,
  why: { cause: string; isCancelled?: boolean },
): Promise<void> {
  const { store, machine } = disarming
  await revokeToken(store, machine, operationUid)
  await advance(store, machine, operationUid, { type: 'failed', ...why })
  await disarm(disarming, operationUid)
}
