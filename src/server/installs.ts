// What every server of a site does for installs, whether it leads or not.
import type { Machine } from '../api/machine-schema.ts'
import { siteOf } from '../api/resource.ts'
import { copiesReconciler } from '../controllers/install/copies.ts'
import { Preparer } from '../controllers/install/preparer.ts'
import { type LoopMetrics, ReconcileLoop } from '../controllers/loop.ts'
import { isOpen } from '../api/install.ts'
import type { ServerContext } from './context.ts'
import type { Netboot } from './netboot.ts'

const COPIES_AT_ONCE = 8

export function keepInstallFiles(context: ServerContext, netboot: Netboot, metrics: LoopMetrics): Preparer {
  const { store, clusters, settings, report, resources } = context
  const { fleet, images, boot, listeners } = netboot
  const { cacheDir, defaultImage, site } = settings
  const preparer = new Preparer({ ...settings.install, store, images, cacheDir, defaultImage })
  const reconcile = copiesReconciler({
    cacheDir,
    preparer,
    clusters,
    machineNamed: (name) => fleet.named(name),
    onNetbootImage: (theirs, ours) => boot.substitute(theirs, ours),
  })
  const loop = resources.add(new ReconcileLoop({ name: 'copies', workers: COPIES_AT_ONCE, reconcile, report, metrics }))
  const seen = new Map<string, string>()
  function onMachine({ metadata: { name } }: Machine): void {
    const machine = fleet.named(name)
    const install = machine && siteOf(machine) === site ? machine.status?.install : undefined
    if (!isOpen(install)) return seen.delete(name) ? loop.cancel(name) : undefined
    if (seen.get(name) !== install.operationUid) loop.enqueue(name)
    seen.set(name, install.operationUid)
  }
  listeners.push(onMachine)
  fleet.machines().forEach(onMachine)
  return preparer
}
