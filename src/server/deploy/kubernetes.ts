import { customResourceDefinitions } from '../../store/kubernetes/crds.ts'
import { capabilitiesFor, type Needs } from './capabilities.ts'
import { operatorRoles, serverAccess, siteName } from './rbac.ts'

export interface DeploymentOptions {
  namespace: string
  /** The empty string stands for the machines of no site. */
  sites: string[]
  image: string
  replicas: number
  nodeSelector: Record<string, string>
  /** More flags of `serve-pxe`, and what they come to. */
  words: string[]
  needs: Needs
}

const CACHE = '/var/cache/metalman'
const NAME_LABEL = 'app.kubernetes.io/name'
/** Which nodes are on a site's network is for the operator to say. */
export const NODE_LABEL = 'metalman.dev/serves-site'

function probesFor({ health: { port }, bindAddress }: Needs): object {
  if (port === 'off') return {}
  const get = (path: string): object => ({
    httpGet: { path, port, host: bindAddress === '0.0.0.0' ? undefined : bindAddress },
  })
  return {
    startupProbe: { ...get('/healthz'), periodSeconds: 2, failureThreshold: 150 },
    livenessProbe: { ...get('/healthz'), timeoutSeconds: 5 },
    readinessProbe: { ...get('/readyz'), timeoutSeconds: 5 },
  }
}

function deployment(options: DeploymentOptions, site: string): object {
  const { namespace, image, replicas, words, needs } = options
  const name = siteName(site)
  const labels = { [NAME_LABEL]: 'metalman', 'app.kubernetes.io/instance': name }
  const flags = ['--store', 'kubernetes', '--cache-dir', CACHE, ...(site ? ['--site', site] : []), ...words]
  const container = {
    name: 'metalman',
    image,
    // Kubernetes would expand $(NAME).
    args: ['serve-pxe', ...flags].map((word) => word.replaceAll('$', '$$$$')),
    resources: { requests: { cpu: '100m', memory: '400Mi' } },
    securityContext: {
      // Kubernetes gives added capabilities to no other user.
      runAsUser: 0,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'], add: capabilitiesFor(needs) },
      seccompProfile: { type: 'RuntimeDefault' },
    },
    volumeMounts: [
      { name: 'cache', mountPath: CACHE },
      { name: 'tmp', mountPath: '/tmp' },
    ],
    ...probesFor(needs),
  }
  // Any two would want the same ports.
  const apart = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { [NAME_LABEL]: 'metalman' } } }
  const pod = {
    serviceAccountName: name,
    hostNetwork: true,
    nodeSelector: { ...(site && { [NODE_LABEL]: site }), ...options.nodeSelector },
    tolerations: [{ key: 'node-role.kubernetes.io/control-plane', operator: 'Exists', effect: 'NoSchedule' }],
    affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } },
    containers: [container],
    volumes: ['cache', 'tmp'].map((volume) => ({ name: volume, emptyDir: {} })),
  }
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace, labels },
    spec: {
      replicas,
      strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } },
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: pod },
    },
  }
}

/** In the order in which they can be applied. */
export function kubernetesObjects(options: DeploymentOptions): object[] {
  const { namespace, sites } = options
  // The lower levels forbid the host's network.
  const labels = { 'pod-security.kubernetes.io/enforce': 'privileged' }
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace, labels } },
    ...customResourceDefinitions(),
    ...operatorRoles(namespace),
    ...sites.flatMap((site) => [...serverAccess(namespace, site), deployment(options, site)]),
  ]
}
