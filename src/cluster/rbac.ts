import { hasCode } from '../common/errors.ts'
import type { Kube } from '../kube/client.ts'
import { apiPath } from '../kube/objects.ts'
import { MACHINE_GROUP, NODE_GROUP } from './tokens.ts'

const RBAC = 'rbac.authorization.k8s.io'
const CSR_ROLE = 'system:certificates.k8s.io:certificatesigningrequests'

/** A binding that exists is left as it is: the cluster's operator may have narrowed it. */
export async function ensureBinding(
  kube: Kube,
  name: string,
  role: string,
  group: string,
  namespace?: string,
): Promise<void> {
  const plural = namespace ? 'rolebindings' : 'clusterrolebindings'
  if (await kube.get(apiPath(`${RBAC}/v1`, plural, { namespace, name }))) return
  const binding = {
    metadata: { name },
    roleRef: { apiGroup: RBAC, kind: namespace ? 'Role' : 'ClusterRole', name: role },
    subjects: [{ apiGroup: RBAC, kind: 'Group', name: group }],
  }
  await kube.create(apiPath(`${RBAC}/v1`, plural, { namespace }), binding).catch((error: unknown) => {
    if (!hasCode(error, 'kube-already-exists')) throw error
  })
}

/** What kubeadm would have set up, so that a token's holder gets a node certificate and can renew it. */
export async function ensureBootstrapRbac(kube: Kube): Promise<void> {
  await ensureBinding(kube, 'metalman:kubelet-bootstrap', 'system:node-bootstrapper', NODE_GROUP)
  await ensureBinding(kube, 'metalman:node-autoapprove-bootstrap', `${CSR_ROLE}:nodeclient`, NODE_GROUP)
  await ensureBinding(kube, 'metalman:node-autoapprove-rotation', `${CSR_ROLE}:selfnodeclient`, 'system:nodes')
}

/** All that kubeadm lets its own tokens do, but for having any node's certificate approved. */
export async function ensureMachineRbac(kube: Kube, isKubeadm: boolean): Promise<void> {
  const grant = (role: string, namespace?: string): Promise<void> =>
    ensureBinding(kube, `metalman:machines:${role}`, role, MACHINE_GROUP, namespace)
  await grant('system:node-bootstrapper')
  if (!isKubeadm)
    return ensureBinding(kube, 'metalman:node-autoapprove-rotation', `${CSR_ROLE}:selfnodeclient`, 'system:nodes')
  await grant('kubeadm:get-nodes')
  for (const role of ['kubeadm:kubelet-config', 'kubeadm:nodes-kubeadm-config', 'kube-proxy'])
    await grant(role, 'kube-system')
}
