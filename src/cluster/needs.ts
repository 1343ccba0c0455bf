// What a cluster's nodes need from the cache, and whether a site without internet has it.
import type { Cluster } from '../api/cluster-schema.ts'
import { clusterNameOf, isCreatedHere, type Role, roleOf, versionFor } from '../api/cluster.ts'
import { KUBEADM_API, parseOverlay } from '../api/kubeadm-overlay.ts'
import type { Architecture, Machine } from '../api/machine-schema.ts'
import { architectureOf } from '../api/machine.ts'
import { digestOfJson, isObject } from '../common/json.ts'
import { someOf } from '../common/some-of.ts'
import type { BinariesRequest } from '../images/binaries/prepare.ts'
import { notBundled } from '../images/binaries/web.ts'
import { ContainerImages, parseContainerName } from '../images/containers.ts'
import { containersIn } from '../kube/objects.ts'
import type { Store } from '../store/store.ts'
import { type CniOptions, readCni } from './cni.ts'

export interface CacheOptions {
  cacheDir: string
  signal: AbortSignal
}

export function binariesFor(
  { spec }: Cluster,
  { version, role }: { version: string; role: Role },
  architecture: Architecture,
): BinariesRequest {
  const withKeepalived = role === 'control-plane' && spec.controlPlane?.vip !== undefined
  return { version, architecture, source: spec.binaries?.source, withKeepalived, isOffline: spec.offline }
}

/** As much of kubeadm's ClusterConfiguration as decides its images. */
export function imageSettingsOf({ spec, status }: Cluster, version: string): object {
  const { etcd, dns, proxy } = parseOverlay(spec.controlPlane?.kubeadmConfig).get('ClusterConfiguration') ?? {}
  const { imageRepository, imageTag } = (isObject(etcd) && isObject(etcd.local) && etcd.local) || {}
  return {
    apiVersion: KUBEADM_API,
    kind: 'ClusterConfiguration',
    kubernetesVersion: version,
    imageRepository: spec.controlPlane?.imageRepository ?? status?.info?.imageRepository ?? 'registry.k8s.io',
    etcd: { local: { imageRepository, imageTag } },
    dns,
    proxy,
  }
}

/** Those of the pod network and the settings, which kubeadm does not list. */
export async function otherImagesOf(store: Store, cluster: Cluster, options: CniOptions): Promise<string[]> {
  const network = isCreatedHere(cluster) ? containersIn(await readCni(store, cluster, options)) : []
  const { node, rollouts } = cluster.spec
  return [...network.map(({ image }) => image), node?.pauseImage, rollouts?.image].flatMap((name) => name ?? [])
}

/** Fails with `not-bundled` if the cluster is offline, and a node of that version would lack a container image. */
export async function requireBundledImages(
  store: Store,
  cluster: Cluster,
  { version, architecture }: Pick<BinariesRequest, 'version' | 'architecture'>,
  options: CacheOptions,
): Promise<void> {
  if (!cluster.spec.offline) return
  const images = new ContainerImages(options.cacheDir)
  const own = await images.list(digestOfJson(imageSettingsOf(cluster, version)))
  if (!own) throw notBundled(`the images of Kubernetes ${version}`)
  const missing: string[] = []
  for (const name of new Set([...own, ...(await otherImagesOf(store, cluster, options))])) {
    if (!(await images.find(parseContainerName(name)))?.architectures.includes(architecture)) missing.push(name)
  }
  if (missing.length > 0) throw notBundled(`${someOf(missing)} for ${architecture}`)
}

/** Each kind of node that the cluster's machines are, once. */
export function nodeKindsOf(cluster: Cluster, machines: Machine[], otherVersion?: string): BinariesRequest[] {
  const kinds = machines
    .filter((machine) => clusterNameOf(machine) === cluster.metadata.name)
    .flatMap((machine) => {
      const version = otherVersion ?? versionFor(machine, cluster)
      return version ? binariesFor(cluster, { version, role: roleOf(machine) }, architectureOf(machine)) : []
    })
  return [...new Map(kinds.map((kind) => [JSON.stringify(kind), kind])).values()]
}
