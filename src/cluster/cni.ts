// The pod network of a cluster that metalman creates.
import { createHash } from 'node:crypto'
import { mkdir, readFile } from 'node:fs/promises'
import { isIPv6 } from 'node:net'
import { dirname } from 'node:path'
import { CNI_NAMES, DEFAULT_POD_SUBNET, isWebUrl } from '../api/cluster.ts'
import type { Cluster } from '../api/cluster-schema.ts'
import { writeHostFile } from '../common/atomic-write.ts'
import { InputError } from '../common/errors.ts'
import { parseObject } from '../common/json.ts'
import { readHostText } from '../common/read-text.ts'
import { binaryPath } from '../images/binaries/prepare.ts'
import { fetchDocument, notBundled, shownUrl } from '../images/binaries/web.ts'
import { sha256 } from '../images/files.ts'
import { containersIn, type KubeConfigMap, type KubeObject } from '../kube/objects.ts'
import { parseObjects } from '../kube/parse.ts'
import { readSecretValue } from '../store/secrets.ts'
import type { Store } from '../store/store.ts'

export const MAX_CNI_BYTES = 16 * 2 ** 20

const PINNED: Record<string, { url: string; sha256: string; fit: typeof withFlannelSubnet }> = {
  flannel: {
    url: 'https://raw.githubusercontent.com/flannel-io/flannel/v0.28.9/Documentation/kube-flannel.yml',
    sha256: 'e875824be2f552b45711dbda91af81b17eb961d00025d914d9fef18fad8f09c0',
    fit: withFlannelSubnet,
  },
  calico: {
    url: 'https://raw.githubusercontent.com/projectcalico/calico/v3.32.1/manifests/calico.yaml',
    sha256: 'a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744',
    fit: withCalicoSubnet,
  },
}

export interface CniOptions {
  cacheDir: string
  signal: AbortSignal
  /** Fetches the manifest also for an offline cluster. */
  isBundling?: boolean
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

/** By itself, Calico would take the first NIC's address, and leave IPv6 off. */
export function withCalicoSubnet(objects: KubeObject[], podSubnet: string): KubeObject[] {
  const [ipv4, ipv6] = podSubnet.split(',')
  const method = 'kubernetes-internal-ip'
  const values = {
    CALICO_IPV4POOL_CIDR: ipv4,
    IP_AUTODETECTION_METHOD: method,
    ...(ipv6 && {
      CALICO_IPV6POOL_CIDR: ipv6,
      IP6: 'autodetect',
      IP6_AUTODETECTION_METHOD: method,
      FELIX_IPV6SUPPORT: 'true',
    }),
  }
  const fitted = structuredClone(objects)
  for (const { data } of ipv6 ? (fitted as KubeConfigMap[]) : []) {
    if (data?.cni_network_config) {
      data.cni_network_config = data.cni_network_config.replace(
        '"calico-ipam"',
        '$&, "assign_ipv4": "true", "assign_ipv6": "true"',
      )
    }
  }
  for (const container of containersIn(fitted).filter(({ name }) => name === 'calico-node')) {
    const others = (container.env ?? []).filter(({ name }) => !(name in values))
    container.env = [...others, ...Object.entries(values).map(([name, value]) => ({ name, value }))]
  }
  return fitted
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

/** The copy in the cache is what an offline cluster gets. */
async function fetchManifest(url: string, isOffline: boolean, options: CniOptions): Promise<Buffer> {
  const copy = binaryPath(options.cacheDir, `manifest-${sha256(url)}`)
  if (isOffline && !options.isBundling) return readFile(copy).catch(() => Promise.reject(notBundled(shownUrl(url))))
  const bytes = await fetchDocument(url, MAX_CNI_BYTES, options.signal)
  if (!options.isBundling) return bytes
  await mkdir(dirname(copy), { recursive: true, mode: 0o700 })
  await writeHostFile(copy, bytes)
  return bytes
}

export async function readCni(store: Store, { spec }: Cluster, options: CniOptions): Promise<KubeObject[]> {
  const { cni = 'flannel', cniManifestRef: reference, podSubnet = DEFAULT_POD_SUBNET } = spec.controlPlane ?? {}
  if (reference) return parseObjects(await readSecretValue(store, reference), `secret "${reference.name}"`)
  if (cni === 'none') return []
  const pinned = CNI_NAMES.includes(cni) ? PINNED[cni] : undefined
  if (!pinned && !isWebUrl(cni)) return parseObjects(await readHostText(cni, MAX_CNI_BYTES), cni)
  const url = pinned?.url ?? cni
  const bytes = await fetchManifest(url, spec.offline === true, options)
  if (pinned && sha256(bytes) !== pinned.sha256) {
    throw new InputError('checksum-mismatch', `${url} is not the manifest that metalman has pinned`, {
      hint: 'give the cluster a manifest of your own as its cni',
    })
  }
  const objects = parseObjects(String(bytes), shownUrl(url))
  return pinned?.fit(objects, podSubnet) ?? objects
}
