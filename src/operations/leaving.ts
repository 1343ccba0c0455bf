import { hasApi } from '../api/cluster.ts'
import type { Machine } from '../api/machine-schema.ts'
import type { Leaving } from '../api/operation-schema.ts'
import { errorMessage, isFrom } from '../common/errors.ts'
import { Kube } from '../kube/client.ts'
import type { Store } from '../store/store.ts'

const PLAN_LIMIT_MS = 10_000

async function warningsOfDrains(store: Store, machines: Machine[], refuses = false): Promise<string[]> {
  const [{ connectToCluster }, { drainWarnings }] = [
    await import('../cluster/access.ts'),
    await import('../cluster/drain.ts'),
  ]
  const warnings: string[] = []
  for (const cluster of (await store.list('Cluster')).filter(hasApi)) {
    const { name } = cluster.metadata
    const nodes = machines.flatMap(({ status }) => (status?.node?.cluster === name ? status.node.name : []))
    if (nodes.length === 0) continue
    try {
      const kube = new Kube((await connectToCluster(store, cluster)).config, PLAN_LIMIT_MS)
      warnings.push(...(await drainWarnings(kube, nodes, refuses)))
    } catch (error) {
      // The server looks again when it drains.
      if (!isFrom(error, 'kube')) throw error
      warnings.push(`cannot tell which pods the drain deletes: ${errorMessage(error)}`)
    }
  }
  return warnings
}

/** Gives warnings of what their drains delete. Fails with `would-lose-data`, or unless forced `would-break-cluster`. */
export async function checkLeaving(
  store: Store,
  machines: Machine[],
  how: 'together' | 'in turn' | 'for a while',
  { force, refuseDataLoss }: Leaving,
): Promise<string[]> {
  if (!force && how !== 'for a while' && machines.some(({ status }) => status?.node?.role === 'control-plane')) {
    await (await import('../cluster/quorum.ts')).assertMayLeave(store, machines, how)
  }
  const nodes = machines.filter(({ status }) => status?.node?.uid)
  return nodes.length > 0 ? warningsOfDrains(store, nodes, refuseDataLoss) : []
}
