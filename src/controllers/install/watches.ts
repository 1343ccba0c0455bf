import { isOpen } from '../../api/install.ts'
import { siteOf } from '../../api/resource.ts'
import { type ControllerContext, startLoop } from '../context.ts'
import { closeIfAbandoned } from './abandoned.ts'
import { type CopiesOptions, copiesReconciler } from './copies.ts'

const COPIES_AT_ONCE = 8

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

/** Closes abandoned installs. Gives the function to call for each machine of an operation that has ended. */
export function startInstallCloser(context: ControllerContext): (name: string) => void {
  const { store, fleet, site } = context
  const loop = startLoop(context, 'installs', 4, (name) => closeIfAbandoned(store, name))
  const check = (name: string): void => {
    const machine = fleet.named(name)
    if (machine && siteOf(machine) === site && isOpen(machine.status?.install)) loop.enqueue(name)
  }
  context.watchMachines(check)
  return check
}
