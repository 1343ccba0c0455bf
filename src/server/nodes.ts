// The controllers that work on clusters and their nodes.
import { NODE_FINALIZER } from '../api/cluster.ts'
import type { Machine } from '../api/machine-schema.ts'
import { siteOf } from '../api/resource.ts'
import { requestingToken } from '../cluster/client-csr.ts'
import { requestingNode } from '../cluster/serving-csr.ts'
import type { Report } from '../common/report.ts'
import { clusterReconciler } from '../controllers/clusters/controller.ts'
import { ClusterWatches } from '../controllers/clusters/watches.ts'
import { type LoopMetrics, type Reconcile, ReconcileLoop } from '../controllers/loop.ts'
import { csrApprover } from '../controllers/nodes/approver.ts'
import { clientApprover } from '../controllers/nodes/client-approver.ts'
import { nodeReconciler } from '../controllers/nodes/controller.ts'
import { deletionReconciler } from '../controllers/nodes/deletion.ts'
import type { ServerContext } from './context.ts'
import type { MachineMetrics } from './machine-metrics.ts'
import type { Netboot } from './netboot.ts'

export const NODE_WORKERS = 16
const WORKERS = { clusters: 8, nodes: NODE_WORKERS, csrs: 4, clients: 4, deletions: 256 }

/** The parts of a machine that each controller acts on. Their own notes are left out, or they would never rest. */
function concerns({ metadata, spec, status = {} }: Machine): Record<'nodes' | 'deletions', string> {
  const { stage, join } = status.install ?? {}
  const common = [metadata.uid, metadata.annotations, metadata.deletionTimestamp, spec, stage]
  return {
    nodes: JSON.stringify([...common, status.node?.since, join?.hasToken, join?.joinedAt]),
    deletions: JSON.stringify([...common, status.deletion, status.redfish]),
  }
}

export function startNodeControllers(
  context: ServerContext,
  netboot: Netboot,
  loopMetrics: LoopMetrics,
  metrics: MachineMetrics,
): void {
  const { store, clusters, settings, resources } = context
  const { fleet, listeners } = netboot
  const report: Report = (event) => {
    if (event.type.startsWith('reconcile-')) metrics.onError()
    context.report(event)
  }
  const byNode = new Map<string, string>()
  const machineOfNode = (cluster: string, node: string): Machine | undefined => {
    const machine = fleet.named(byNode.get(`${cluster}/${node}`) ?? '')
    const record = machine && siteOf(machine) === settings.site ? machine.status?.node : undefined
    return record?.cluster === cluster && record.name === node ? machine : undefined
  }
  const shared = { ...settings.install, ...metrics, store, clusters, report, machineOfNode }
  const loop = (name: keyof typeof WORKERS, reconcile: Reconcile): ReconcileLoop =>
    resources.add(new ReconcileLoop({ name, workers: WORKERS[name], reconcile, report, metrics: loopMetrics }))
  const loops = {
    clusters: loop('clusters', clusterReconciler({ ...shared, refreshMs: settings.clusterRefreshMs })),
    nodes: loop('nodes', nodeReconciler(shared)),
    csrs: loop('csrs', csrApprover(shared)),
    clients: loop('clients', clientApprover({ ...shared, site: settings.site })),
    deletions: loop('deletions', deletionReconciler({ ...shared, settings: settings.operations })),
  }

  const seen = new Map<string, ReturnType<typeof concerns>>()
  function onMachine({ metadata: { name } }: Machine): void {
    const [machine, before] = [fleet.named(name), seen.get(name)]
    const record = machine?.status?.node
    if (!machine || !record || siteOf(machine) !== settings.site) {
      if (seen.delete(name)) loops.deletions.cancel(name)
      // A commit that was cut short can leave finalizers on a machine that is no node.
      const hasOurs = machine?.metadata.finalizers?.includes(NODE_FINALIZER) && siteOf(machine) === settings.site
      if (hasOurs && machine?.metadata.deletionTimestamp) loops.deletions.enqueue(name)
      return
    }
    const now = concerns(machine)
    seen.set(name, now)
    byNode.set(`${record.cluster}/${record.name}`, name)
    if (now.nodes !== before?.nodes) loops.nodes.enqueue(name)
    if (now.deletions !== before?.deletions && machine.metadata.deletionTimestamp) loops.deletions.enqueue(name)
  }
  listeners.push(onMachine)
  fleet.machines().forEach(onMachine)

  // One that kubectl applied has no CAs yet.
  const checkNew = (name: string): void => {
    if (!clusters.named(name)?.status) loops.clusters.enqueue(name)
  }
  clusters.listeners.push(checkNew)
  for (const { metadata } of clusters.all()) checkNew(metadata.name)

  resources.add(
    new ClusterWatches(clusters, {
      onCluster: (name) => loops.clusters.enqueue(name),
      onReachability(cluster) {
        for (const { metadata, status } of fleet.machines()) {
          if (status?.node?.cluster !== cluster) continue
          loops.nodes.enqueue(metadata.name)
          if (metadata.deletionTimestamp) loops.deletions.enqueue(metadata.name)
        }
      },
      onNode(cluster, { metadata }) {
        const machine = machineOfNode(cluster, metadata?.name ?? '')
        if (machine) loops.nodes.enqueue(machine.metadata.name)
      },
      onCsr(cluster, csr) {
        if (requestingNode(csr)) loops.csrs.enqueue(`${cluster}/${csr.metadata?.name}`)
        if (requestingToken(csr)) loops.clients.enqueue(`${cluster}/${csr.metadata?.name}`)
      },
    }),
  )
}
