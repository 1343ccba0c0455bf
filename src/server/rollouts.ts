import type { Machine } from '../api/machine-schema.ts'
import type { MachinePool } from '../api/pool-schema.ts'
import { RENEWAL, UPGRADE } from '../api/requests.ts'
import { type LoopMetrics, ReconcileLoop } from '../controllers/loop.ts'
import { rolloutReconciler } from '../controllers/rollouts/controller.ts'
import { follow, type ServerContext } from './context.ts'
import type { Netboot } from './netboot.ts'

const CLUSTERS_AT_ONCE = 16

/** What can give the controller new work. Its own messages are left out, or it would never rest. */
function concerns({ metadata: { labels, annotations = {} }, status }: Machine): string {
  const requests = [UPGRADE, RENEWAL].map(({ to, status }) => [annotations[to], annotations[status] === 'failed'])
  return JSON.stringify([requests, labels, status?.phase, status?.install?.stage === 'Done'])
}

export async function startRolloutController(
  context: ServerContext,
  { fleet, listeners }: Netboot,
  metrics: LoopMetrics,
): Promise<void> {
  const { store, clusters, settings, report, resources } = context
  const pools = new Map<string, MachinePool>()
  const reconcile = rolloutReconciler({
    ...settings,
    store,
    clusters,
    report,
    current: ({ kind, metadata: { name } }) => (kind === 'Machine' ? fleet.named(name) : pools.get(name)),
  })
  const loop = resources.add(
    new ReconcileLoop({ name: 'rollouts', workers: CLUSTERS_AT_ONCE, reconcile, report, metrics }),
  )

  const seen = new Map<string, string>()
  function onMachine({ metadata: { name } }: Machine): void {
    const machine = fleet.named(name)
    const cluster = machine?.status?.node?.cluster
    if (!machine || !cluster) return void seen.delete(name)
    const current = concerns(machine)
    if (seen.get(name) !== current) loop.enqueue(cluster)
    seen.set(name, current)
  }
  await follow(context, 'MachinePool', ({ type, resource }) => {
    if (type === 'put') pools.set(resource.metadata.name, resource)
    else pools.delete(resource.metadata.name)
    const { name, invalid } = resource.metadata
    const message = `pool "${name}" is ignored, since its spec is invalid: ${invalid}`
    if (type === 'put' && invalid) report({ service: 'rollouts', type: 'invalid-pool', level: 'warn', message })
    loop.enqueue(resource.spec.clusterRef.name)
  })
  listeners.push(onMachine)
  fleet.everywhere().forEach(onMachine)
  clusters.listeners.push((name) => loop.enqueue(name))
}
