import { INSTALL_LABEL } from '../../api/cluster.ts'
import { siteOf } from '../../api/resource.ts'
import { clientCsrFault, requestingToken } from '../../cluster/client-csr.ts'
import { findToken } from '../../cluster/tokens.ts'
import { csrPath, decideCsr, type KubeCsr } from '../../kube/csr.ts'
import type { Reconcile } from '../loop.ts'
import type { ApproverOptions } from './approver.ts'

/** Decides, by `CLUSTER/CSR`, what the tokens of this site's machines ask for: each gets its own node's name only. */
export function clientApprover({ store, clusters, report, site }: ApproverOptions & { site: string }): Reconcile {
  return async (key) => {
    const [cluster = '', name] = key.split('/')
    if (!clusters.named(cluster)) return
    const kube = await clusters.connect(cluster)
    const csr = await kube.get<KubeCsr>(csrPath(name))
    const id = csr && requestingToken(csr)
    const token = id ? await findToken(kube, id) : undefined
    const machine = token?.machine ? await store.get('Machine', token.machine) : undefined
    if (!csr || !machine || siteOf(machine) !== site) return
    // Another metalman may have a machine of that name.
    if (token?.labels?.[INSTALL_LABEL] !== machine.status?.install?.operationUid) return
    const fault = await clientCsrFault(csr, machine)
    await decideCsr(kube, csr, fault ? 'Denied' : 'Approved', fault ?? `it names only machine ${machine.metadata.name}`)
    const event = { service: 'nodes', machine: machine.metadata.name }
    if (fault) report({ ...event, type: 'csr-refused', level: 'warn', message: `denied ${name}: ${fault}` })
    else report({ ...event, type: 'csr-approved', level: 'info', message: `approved its client certificate, ${name}` })
  }
}
