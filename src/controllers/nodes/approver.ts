import type { Machine } from '../../api/machine-schema.ts'
import type { KnownClusters } from '../../cluster/known-clusters.ts'
import { findOwnNode } from '../../cluster/membership.ts'
import { requestingNode, servingCsrFault } from '../../cluster/serving-csr.ts'
import type { Report } from '../../common/report.ts'
import { csrPath, decideCsr, type KubeCsr } from '../../kube/csr.ts'
import type { Store } from '../../store/store.ts'
import type { Reconcile } from '../loop.ts'

const RECHECK_MS = 2000

export interface ApproverOptions {
  store: Store
  clusters: KnownClusters
  report: Report
  machineOfNode: (cluster: string, node: string) => Machine | undefined
}

/** Approves kubelets' serving certificates, by `CLUSTER/CSR`. Any other request is left for someone else to judge. */
export function csrApprover({ store, clusters, report, machineOfNode }: ApproverOptions): Reconcile {
  return async (key) => {
    const [cluster = '', name] = key.split('/')
    if (!clusters.named(cluster)) return
    const kube = await clusters.connect(cluster)
    const csr = await kube.get<KubeCsr>(csrPath(name))
    const known = csr && machineOfNode(cluster, requestingNode(csr) ?? '')
    const machine = known && (await store.get('Machine', known.metadata.name))
    if (!csr || !machine) return
    const event = { service: 'nodes', machine: machine.metadata.name }
    const fault = await servingCsrFault(csr, machine)
    if (fault) {
      return report({ ...event, type: 'csr-refused', level: 'warn', message: `not approving ${name}: ${fault}` })
    }
    if (!(await findOwnNode(kube, machine))) return { requeueAfterMs: RECHECK_MS }
    await decideCsr(kube, csr, 'Approved', `it names only machine ${machine.metadata.name}`)
    report({ ...event, type: 'csr-approved', level: 'info', message: `approved its serving certificate, ${name}` })
  }
}
