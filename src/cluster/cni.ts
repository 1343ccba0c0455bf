// The pod network of a cluster that metalman creates.
import { createHash } from 'node:crypto'
import { isIPv6 } from 'node:net'
import { DEFAULT_POD_SUBNET, isWebUrl } from '../api/cluster.ts'
import type { Cluster } from '../api/cluster-schema.ts'
import { InputError } from '../common/errors.ts'
import { parseObject } from '../common/json.ts'
import { readText } from '../common/read-text.ts'
import { fetchDocument, shownUrl } from '../images/binaries/web.ts'
import type { KubeConfigMap, KubeObject } from '../kube/objects.ts'
import { parseObjects } from '../kube/parse.ts'
import { readSecretValue } from '../store/secrets.ts'
import type { Store } from '../store/store.ts'

export const MAX_CNI_BYTES = 16 * 2 ** 20

const FLANNEL = {
  url: 'https://raw.githubusercontent.com/flannel-io/flannel/v0.28.9/Documentation/kube-flannel.yml',
  sha256: 'e875824be2f552b45711dbda91af81b17eb961d00025d914d9fef18fad8f09c0',
}

/** Flannel's manifest has the pod subnet written into it. */
export function withFlannelSubnet(objects: KubeObject[], podSubnet: string): KubeObject[] {
  const subnets = podSubnet.split(',')
  const ipv6 = subnets.find((subnet) => isIPv6(subnet.split('/')[0] ?? ''))
  const Network = subnets.find((subnet) => subnet !== ipv6)
  return objects.map((object) => {
    const { data } = object as KubeConfigMap
    const settings = parseObject(data?.['net-conf.json'] ?? '')
    const wanted = { ...settings, Network, ...(ipv6 && { EnableIPv6: true, IPv6Network: ipv6 }) }
    return settings ? { ...object, data: { ...data, 'net-conf.json': JSON.stringify(wanted, null, 2) } } : object
  })
}

export function hasOwnCni({ spec }: Cluster): boolean {
  return spec.controlPlane?.cni !== 'none'
}

/** Changes when the operator chooses another network, and not when metalman pins a newer Flannel. */
export async function cniChoiceOf(store: Store, { spec }: Cluster): Promise<string> {
  const { cni = 'flannel', cniManifestRef } = spec.controlPlane ?? {}
  const choice = cniManifestRef ? await readSecretValue(store, cniManifestRef) : cni
  return createHash('sha256').update(choice).digest('hex')
}

export async function readCni(store: Store, { spec }: Cluster, signal: AbortSignal): Promise<KubeObject[]> {
  const { cni = 'flannel', cniManifestRef: reference, podSubnet = DEFAULT_POD_SUBNET } = spec.controlPlane ?? {}
  if (reference) return parseObjects(await readSecretValue(store, reference), `secret "${reference.name}"`)
  if (cni === 'none') return []
  if (isWebUrl(cni)) return parseObjects(String(await fetchDocument(cni, MAX_CNI_BYTES, signal)), shownUrl(cni))
  if (cni !== 'flannel') return parseObjects(await readText(cni, MAX_CNI_BYTES), cni)
  const bytes = await fetchDocument(FLANNEL.url, MAX_CNI_BYTES, signal)
  if (createHash('sha256').update(bytes).digest('hex') !== FLANNEL.sha256) {
    throw new InputError('checksum-mismatch', `${FLANNEL.url} is not the manifest that metalman has pinned`, {
      hint: 'give the cluster a manifest of your own as its cni',
    })
  }
  return withFlannelSubnet(parseObjects(String(bytes), FLANNEL.url), podSubnet)
}
