import type * as Api from '@kubernetes/client-node'
import type { Kube } from './client.ts'
import { apiPath, type Wire } from './objects.ts'

export type KubeCsr = Wire<Api.V1CertificateSigningRequest>

export function csrPath(name?: string): string {
  return apiPath('certificates.k8s.io/v1', 'certificatesigningrequests', { name })
}

/** Fails with `kube-conflict` if the request is no longer the one that was read. */
export async function decideCsr(kube: Kube, csr: KubeCsr, type: 'Approved' | 'Denied', message: string): Promise<void> {
  const conditions = [{ type, status: 'True', reason: `Metalman${type}`, message }]
  await kube.replace(`${csrPath(csr.metadata?.name)}/approval`, { ...csr, status: { conditions } })
}
