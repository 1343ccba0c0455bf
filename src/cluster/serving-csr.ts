import type * as Api from '@kubernetes/client-node'
import { CONTROL_PLANE_LABEL } from '../api/cluster.ts'
import type { Machine } from '../api/machine-schema.ts'
import { quoted } from '../api/names.ts'
import { canonicalAddress } from '../common/addresses.ts'
import { readSigningRequest } from '../common/certificates.ts'
import { Kube } from '../kube/client.ts'
import { csrPath, decideCsr, type KubeCsr } from '../kube/csr.ts'
import { apiPath, type KubeNode, NODES, type Wire } from '../kube/objects.ts'
import { hostOf } from '../net/http/proxy.ts'
import type { Seat } from './etcd.ts'
import { addressesOf } from './membership.ts'
import { seatOf } from './quorum.ts'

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
export async function servingCsrFault({ spec }: KubeCsr, { name, addresses }: Seat): Promise<string | undefined> {
  const request = await readSigningRequest(atob(spec.request))
  if (!request) return 'it cannot be read'
  const { commonNames, organizations, altNames } = request
  const usage = spec.usages?.find((each) => !USAGES.includes(each))
  if (usage) return `it asks for the usage ${quoted(usage)}`
  if (commonNames.length !== 1 || commonNames[0] !== spec.username) return "its common name is not the requester's"
  if (organizations.join('\n') !== 'system:nodes') return 'its organization is not system:nodes alone'
  const own: Record<string, unknown[]> = { dns: [name], ip: addresses }
  const foreign = altNames.find(({ type, value }) => !own[type]?.includes(canonicalAddress(value)))
  if (foreign) return `${quoted(foreign.value)} is not a name or an address of the machine`
  return altNames.length === 0 ? 'it names no host' : undefined
}

/** A kubelet writes its Node's addresses itself, so those of the API and of other Nodes do not count as its own. */
async function claimedSeat(kube: Kube, name: string): Promise<Seat> {
  const nodes = await kube.list<KubeNode>(NODES)
  const [own] = nodes.filter(({ metadata }) => metadata?.name === name)
  const path = apiPath('v1', 'services', { namespace: 'default', name: 'kubernetes' })
  const api = [hostOf(new URL(kube.server)), ...((await kube.get<Wire<Api.V1Service>>(path))?.spec?.clusterIPs ?? [])]
  const isPlane = CONTROL_PLANE_LABEL in (own?.metadata?.labels ?? {})
  const taken = [...nodes.filter((node) => node !== own).flatMap(addressesOf), ...(isPlane ? [] : api)]
  return { name, addresses: (own ? addressesOf(own) : []).filter((address) => !taken.includes(address)) }
}

/**
 * Does what serve-pxe would, for a rollout that runs without it: a kubelet whose certificate has lapsed cannot be
 * reached. `machines` are by Node. Gives the Nodes whose requests it approved.
 */
export async function approveServingCsrs(kube: Kube, machines: () => Promise<Map<string, Machine>>): Promise<string[]> {
  const approved = new Set<string>()
  for (const csr of await kube.list<KubeCsr>(csrPath(), { fieldSelector: `spec.signerName=${SERVING_SIGNER}` })) {
    const node = requestingNode(csr)
    if (!node) continue
    const machine = (await machines()).get(node)
    if (await servingCsrFault(csr, machine ? seatOf(machine) : await claimedSeat(kube, node))) continue
    await decideCsr(kube, csr, 'Approved', `it names only node ${node}`)
    approved.add(node)
  }
  return [...approved]
}
