// Decides kubelets' certificate requests. Any other request is left for someone else to judge.
import { INSTALL_LABEL } from '../../api/cluster.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { siteOf } from '../../api/resource.ts'
import { clientCsrFault, requestingToken } from '../../cluster/client-csr.ts'
import type { KnownClusters } from '../../cluster/known-clusters.ts'
import { findOwnNode } from '../../cluster/membership.ts'
import { seatOf } from '../../cluster/quorum.ts'
import { requestingNode, servingCsrFault } from '../../cluster/serving-csr.ts'
import { findToken } from '../../cluster/tokens.ts'
import type { Kube } from '../../kube/client.ts'
import { csrPath, decideCsr, type KubeCsr } from '../../kube/csr.ts'
import type { ControllerContext } from '../context.ts'
import type { Reconcile } from '../loop.ts'

const RECHECK_MS = 2000

type Judge = (request: { kube: Kube; cluster: string; name?: string; csr: KubeCsr }) => ReturnType<Reconcile>

/** Its keys are `CLUSTER/CSR`. */
function csrReconciler(clusters: KnownClusters, judge: Judge): Reconcile {
  return async (key) => {
    const [cluster = '', name] = key.split('/')
    if (!clusters.named(cluster)) return
    const kube = await clusters.connect(cluster)
    const csr = await kube.get<KubeCsr>(csrPath(name))
    return csr && judge({ kube, cluster, name, csr })
  }
}

export function servingApprover(
  { store, clusters, report }: ControllerContext,
  machineOfNode: (cluster: string, node: string) => Machine | undefined,
): Reconcile {
  return csrReconciler(clusters, async ({ kube, cluster, name, csr }) => {
    const known = machineOfNode(cluster, requestingNode(csr) ?? '')
    const machine = known && (await store.get('Machine', known.metadata.name))
    if (!machine) return
    const event = { service: 'nodes', machine: machine.metadata.name }
    const fault = await servingCsrFault(csr, seatOf(machine))
    if (fault) {
      return report({ ...event, type: 'csr-refused', level: 'warn', message: `not approving ${name}: ${fault}` })
    }
    if (!(await findOwnNode(kube, machine))) return { requeueAfterMs: RECHECK_MS }
    await decideCsr(kube, csr, 'Approved', `it names only machine ${machine.metadata.name}`)
    report({ ...event, type: 'csr-approved', level: 'info', message: `approved its serving certificate, ${name}` })
  })
}

/** Decides what the tokens of this site's machines ask for: each gets its own node's name only. */
export function clientApprover({ store, clusters, report, site }: ControllerContext): Reconcile {
  return csrReconciler(clusters, async ({ kube, name, csr }) => {
    const id = requestingToken(csr)
    const token = id ? await findToken(kube, id) : undefined
    const machine = token?.machine ? await store.get('Machine', token.machine) : undefined
    if (!machine || siteOf(machine) !== site) return
    // Another metalman may have a machine of that name.
    if (token?.labels?.[INSTALL_LABEL] !== machine.status?.install?.operationUid) return
    const fault = await clientCsrFault(csr, machine)
    await decideCsr(kube, csr, fault ? 'Denied' : 'Approved', fault ?? `it names only machine ${machine.metadata.name}`)
    const event = { service: 'nodes', machine: machine.metadata.name }
    if (fault) report({ ...event, type: 'csr-refused', level: 'warn', message: `denied ${name}: ${fault}` })
    else report({ ...event, type: 'csr-approved', level: 'info', message: `approved its client certificate, ${name}` })
  })
}
