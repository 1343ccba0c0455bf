import { z } from 'zod'
import { isAltName } from '../common/certificates.ts'
import { binarySources } from './binaries-schema.ts'
import { isKubernetesVersion, parseEndpoint } from './cluster.ts'
import { boolean, checked, keyReference, line, metadata, timeLimit } from './metadata-schema.ts'
import { isName } from './names.ts'
import { nodeSettings } from './node-settings-schema.ts'
import { condition } from './operation-schema.ts'
import { API_VERSION, type ObjectMeta } from './resource.ts'

const MAX_SANS = 256
const MAX_KUBEADM_CONFIG = 256 * 1024

const controlPlane = z.strictObject({
  /** By default the address of the control plane that runs `kubeadm init`. */
  endpoint: checked((text) => parseEndpoint(text) !== undefined, 'is not HOST or HOST:PORT').optional(),
  certSANs: z
    .array(checked(isAltName, 'is not a DNS name or an IP address'))
    .max(MAX_SANS, `has more than ${MAX_SANS} names`)
    .optional(),
  podSubnet: line(128).optional(),
  serviceSubnet: line(128).optional(),
  dnsDomain: checked(isName, 'is not a domain such as cluster.local').optional(),
  imageRepository: line(512).optional(),
  nodePortRange: line(11).optional(),
  /** `flannel`, which is the default, `none`, or a manifest's URL. */
  cni: line(4096).optional(),
  /** A manifest in the store, in place of `cni`. */
  cniManifestRef: keyReference.optional(),
  /** kubeadm's own YAML documents, laid over those that metalman writes. */
  kubeadmConfig: z.string().max(MAX_KUBEADM_CONFIG, 'is larger than 256 KiB').optional(),
})

const bootstrap = z.strictObject({
  /** By default `kubeadm` where kubeadm made the cluster, and else `kubelet`: plain TLS bootstrap. */
  method: z.enum(['kubeadm', 'kubelet']).optional(),
  /** The URL that joining nodes use, in place of the published one. */
  apiServer: line(2048).optional(),
  /** `NAMESPACE/NAME`: nodes join with a token of this account, in place of a bootstrap token. */
  serviceAccount: line(507).optional(),
  /** A Secret's first-boot config that joins the node by itself, in place of metalman's. */
  externalDataRef: keyReference.optional(),
  joinTimeout: timeLimit.optional(),
})

export const clusterSpec = z.strictObject({
  /** Of the nodes that are installed from now on. By default that of the running cluster. */
  version: checked(isKubernetesVersion, 'is not a version such as v1.34.3').optional(),
  /** This or `inCluster` makes it an existing cluster. With neither, metalman creates it. */
  kubeconfigRef: keyReference.optional(),
  /** The cluster that metalman itself runs in, reached by the pod's service account. */
  inCluster: boolean.optional(),
  controlPlane: controlPlane.optional(),
  binaries: binarySources.optional(),
  node: nodeSettings.optional(),
  bootstrap: bootstrap.optional(),
})

/** A Cluster as users write it. */
export const clusterManifest = z.strictObject({
  apiVersion: z.literal(API_VERSION),
  kind: z.literal('Cluster'),
  metadata,
  spec: clusterSpec.default({}),
})

/** What a node needs to know of a running cluster. */
const clusterInfo = z.object({
  server: z.string(),
  /** PEM; several certificates while the CA is being rotated. */
  ca: z.string(),
  source: z.enum(['cluster-info', 'kubeconfig', 'service-account']),
  version: z.string(),
  madeByKubeadm: z.boolean(),
  clusterDNS: z.array(z.string()).optional(),
  dnsDomain: z.string().optional(),
})

/** Lets one control plane at a time initialize, join or leave. */
const controlPlaneLock = z.object({
  machine: z.string(),
  machineUid: z.string(),
  /** Of the install that it is held for. Without one it is held for the machine's deletion. */
  operationUid: z.string().optional(),
  acquiredAt: z.string(),
})

export const clusterStatus = z.object({
  /** `HOST:PORT`, fixed when a control plane is told to run `kubeadm init`. */
  endpoint: z.string().optional(),
  /** When `kubeadm init` succeeded. */
  initializedAt: z.string().optional(),
  lock: controlPlaneLock.optional(),
  /** The last good value, kept while the API is away. */
  info: clusterInfo.optional(),
  conditions: z.array(condition).optional(),
})

export type ClusterInfo = z.infer<typeof clusterInfo>
export type ControlPlaneLock = z.infer<typeof controlPlaneLock>

export interface Cluster {
  apiVersion: typeof API_VERSION
  kind: 'Cluster'
  metadata: ObjectMeta
  spec: z.infer<typeof clusterSpec>
  status?: z.infer<typeof clusterStatus>
}
