import { parseAllDocuments } from 'yaml'
import { isObject, type JsonObject } from '../common/json.ts'

export const KUBEADM_API = 'kubeadm.k8s.io/v1beta4'

export const OVERLAY_VERSIONS: Record<string, string> = {
  InitConfiguration: KUBEADM_API,
  ClusterConfiguration: KUBEADM_API,
  JoinConfiguration: KUBEADM_API,
  KubeletConfiguration: 'kubelet.config.k8s.io/v1beta1',
  KubeProxyConfiguration: 'kubeproxy.config.k8s.io/v1alpha1',
}

/** metalman relies on these elsewhere, so they have fields of their own. */
const RESERVED: Record<string, string> = {
  controlPlaneEndpoint: 'controlPlane.endpoint',
  kubernetesVersion: 'version',
  networking: 'controlPlane.podSubnet, serviceSubnet and dnsDomain',
  imageRepository: 'controlPlane.imageRepository',
  discovery: 'bootstrap',
}

function check(value: unknown, earlier: Map<string, JsonObject>): [string, JsonObject] {
  const kind = isObject(value) ? String(value.kind) : ''
  if (!isObject(value) || !Object.hasOwn(OVERLAY_VERSIONS, kind)) {
    throw new RangeError(`each document needs one of the kinds ${Object.keys(OVERLAY_VERSIONS).join(', ')}`)
  }
  if (earlier.has(kind)) throw new RangeError(`has two documents of kind ${kind}`)
  const version = OVERLAY_VERSIONS[kind]
  if ((value.apiVersion ?? version) !== version) throw new RangeError(`the apiVersion of ${kind} must be ${version}`)
  const reserved = Object.keys(RESERVED).find((field) => field in value)
  if (reserved) throw new RangeError(`cannot set ${reserved}; use the Cluster's spec.${RESERVED[reserved]}`)
  if ('certificatesDir' in value) throw new RangeError('cannot set certificatesDir')
  return [kind, value]
}

/** The documents of `controlPlane.kubeadmConfig`, by kind. */
export function parseOverlay(text = ''): Map<string, JsonObject> {
  const documents = new Map<string, JsonObject>()
  for (const document of parseAllDocuments(text, { version: '1.1', logLevel: 'silent' })) {
    const [error] = document.errors
    if (error) throw new RangeError(`its line ${error.linePos?.[0].line} is not YAML`)
    const value: unknown = document.toJS()
    if (value !== null) documents.set(...check(value, documents))
  }
  return documents
}

/** Mappings are merged, lists joined, and anything else replaced. */
export function overlaid(base: unknown, overlay: unknown): unknown {
  if (Array.isArray(base) && Array.isArray(overlay)) return [...(base as unknown[]), ...(overlay as unknown[])]
  if (!isObject(base) || !isObject(overlay)) return overlay ?? base
  const keys = new Set([...Object.keys(base), ...Object.keys(overlay)])
  return Object.fromEntries([...keys].map((key) => [key, overlaid(base[key], overlay[key])]))
}
