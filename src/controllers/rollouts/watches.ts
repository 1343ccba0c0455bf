import type { Machine } from '../../api/machine-schema.ts'
import type { MachinePool } from '../../api/pool-schema.ts'
import { RENEWAL, UPGRADE } from '../../api/requests.ts'
import { type ControllerContext, startLoop } from '../context.ts'
import { rolloutReconciler } from './controller.ts'

const CLUSTERS_AT_ONCE = 16

/** What can give the controller new work. Its own messages are left out, or it would never rest. */
function concerns({ metadata: { labels, annotations = {} }, status }: Machine): string {
  const requests = [UPGRADE, RENEWAL].map(({ to, status }) => [annotations[to], annotations[status] === 'failed'])
  return JSON.stringify([requests, labels, status?.phase, status?.install?.stage === 'Done'])
}

export async function startRolloutController(context: ControllerContext, cacheDir: string): Promise<void> {
  const { clusters, fleet, report } = context
  const pools = new Map<string, MachinePool>()
  const reconcile = rolloutReconciler(context, cacheDir, ({ kind, metadata: { name } }) =>
    kind === 'Machine' ? fleet.named(name) : pools.get(name),
  )
  const loop = startLoop(context, 'rollouts', CLUSTERS_AT_ONCE, reconcile)

  const seen = new Map<string, string>()
  function onMachine(name: string): void {
    const machine = fleet.named(name)
    const cluster = machine?.status?.node?.cluster
    if (!machine || !cluster) return void seen.delete(name)
    const current = concerns(machine)
    if (seen.get(name) !== current) loop.enqueue(cluster)
    seen.set(name, current)
  }
  await context.follow('MachinePool', ({ type, resource }) => {
    if (type === 'put') pools.set(resource.metadata.name, resource)
    else pools.delete(resource.metadata.name)
    const { name, invalid } = resource.metadata
    const message = `pool "${name}" is ignored, since its spec is invalid: ${invalid}`
    if (type === 'put' && invalid) report({ service: 'rollouts', type: 'invalid-pool', level: 'warn', message })
    loop.enqueue(resource.spec.clusterRef.name)
  })
  context.watchMachines(onMachine)
  clusters.listeners.push((name) => loop.enqueue(name))
}
