import type { Machine } from '../api/machine-schema.ts'
import { quoted } from '../api/names.ts'
import { canonicalAddress } from '../common/addresses.ts'
import { readSigningRequest } from '../common/certificates.ts'
import type { KubeCsr } from '../kube/csr.ts'
import { ownAddresses } from './membership.ts'

export const SERVING_SIGNER = 'kubernetes.io/kubelet-serving'
const USAGES = ['digital signature', 'key encipherment', 'server auth']

/** The Node whose kubelet asks, if it is a kubelet that does and the request is still open. */
export function requestingNode({ spec, status }: KubeCsr): string | undefined {
  const isOpen = spec.signerName === SERVING_SIGNER && !status?.conditions?.length
  return isOpen && spec.groups?.includes('system:nodes')
    ? /^system:node:(.+)$/.exec(spec.username ?? '')?.[1]
    : undefined
}

/** Why the request of that machine's kubelet must not be approved, if it must not. */
export async function servingCsrFault({ spec }: KubeCsr, machine: Machine): Promise<string | undefined> {
  const request = await readSigningRequest(atob(spec.request))
  if (!request) return 'it cannot be read'
  const { commonNames, organizations, altNames } = request
  const usage = spec.usages?.find((each) => !USAGES.includes(each))
  if (usage) return `it asks for the usage ${quoted(usage)}`
  if (commonNames.length !== 1 || commonNames[0] !== spec.username) return "its common name is not the requester's"
  if (organizations.join('\n') !== 'system:nodes') return 'its organization is not system:nodes alone'
  const own: Record<string, unknown[]> = { dns: [machine.status?.node?.name], ip: ownAddresses(machine) }
  const foreign = altNames.find(({ type, value }) => !own[type]?.includes(canonicalAddress(value)))
  if (foreign) return `${quoted(foreign.value)} is not a name or an address of the machine`
  return altNames.length === 0 ? 'it names no host' : undefined
}
