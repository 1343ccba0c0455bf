import type { Machine } from '../api/machine-schema.ts'
import type { Kind, Resources } from '../api/resource.ts'
import type { KnownClusters } from '../cluster/known-clusters.ts'
import type { Report } from '../common/report.ts'
import type { Fleet } from '../netboot/fleet.ts'
import type { Store, WatchEvent } from '../store/store.ts'
import { type LoopMetrics, type Reconcile, ReconcileLoop } from './loop.ts'

/** What a server gives each controller. Whatever is started through it ends with the server, or with its lead. */
export interface ControllerContext {
  store: Store
  clusters: KnownClusters
  fleet: Fleet
  site: string
  cacheDir: string
  report: Report
  metrics: LoopMetrics
  resources: { add<T extends Disposable | AsyncDisposable>(resource: T): T }
  /** Tells of every machine at once, and then of each change. `own` is the machine, if it exists and is this site's. */
  watchMachines: (listener: (name: string, own: Machine | undefined) => void) => void
  follow: <K extends Kind>(kind: K, onEvent: (event: WatchEvent<Resources[K]>) => void) => Promise<void>
}

export function startLoop(
  context: ControllerContext,
  name: string,
  workers: number,
  reconcile: Reconcile,
): ReconcileLoop {
  return context.resources.add(new ReconcileLoop({ ...context, name, workers, reconcile }))
}
