import { LoopMetrics } from '../controllers/loop.ts'
import { OperationController } from '../controllers/operations/controller.ts'
import type { Fleet } from '../netboot/fleet.ts'
import { follow, type ServerContext } from './context.ts'

/** Everything that acts on machines. Started last, once all that it may send a machine to is being served. */
export async function startControllers(context: ServerContext, fleet: Fleet): Promise<void> {
  const { store, settings, report, resources } = context
  const shared = { store, site: settings.site, report, metrics: new LoopMetrics(context.metrics.registry) }
  const operations = resources.add(
    new OperationController({ ...shared, settings: settings.operations, machineNamed: (name) => fleet.named(name) }),
  )
  await follow(context, 'MachineOperation', (event) => operations.onEvent(event))
}
