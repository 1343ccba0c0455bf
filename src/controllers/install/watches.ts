import { isOpen, sessionOf } from '../../api/install.ts'
import { siteOf } from '../../api/resource.ts'
import type { BootDeliveries } from '../../netboot/delivery.ts'
import { type ControllerContext, startLoop } from '../context.ts'
import { abandonedSessionReconciler } from './abandoned.ts'
import { type CopiesOptions, copiesReconciler } from './copies.ts'

const COPIES_AT_ONCE = 8
/** Each may wait for a BMC. */
const DISARMING_AT_ONCE = 256

/** Every server of a site runs this, whether it leads or not. */
export function startCopies(
  context: ControllerContext,
  options: Omit<CopiesOptions, 'clusters' | 'machineNamed'>,
): void {
  const { clusters, fleet } = context
  const reconcile = copiesReconciler({ ...options, clusters, machineNamed: (name) => fleet.named(name) })
  const loop = startLoop(context, 'copies', COPIES_AT_ONCE, reconcile)
  const seen = new Map<string, string>()
  context.watchMachines((name, own) => {
    const install = own?.status?.install
    if (!isOpen(install)) return seen.delete(name) ? loop.cancel(name) : undefined
    if (seen.get(name) !== install.operationUid) loop.enqueue(name)
    seen.set(name, install.operationUid)
  })
}

/** Ends abandoned sessions. Gives the function to call for each machine that an operation has given up. */
export function startInstallCloser(context: ControllerContext, deliveries: BootDeliveries): (name: string) => void {
  const { store, fleet, site, report } = context
  const loop = startLoop(context, 'installs', DISARMING_AT_ONCE, abandonedSessionReconciler(store, deliveries, report))
  const check = (name: string): void => {
    const machine = fleet.named(name)
    if (machine && siteOf(machine) === site && sessionOf(machine.status)) loop.enqueue(name)
  }
  context.watchMachines(check)
  return check
}
