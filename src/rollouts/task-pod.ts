// The pod by which metalman reaches a node. It runs the host's own binaries, so any image will do.
import { createHash } from 'node:crypto'
import { TASK_POD_LABEL } from '../cluster/drain.ts'
import { isObject } from '../common/json.ts'
import type { KubeNode, KubePod } from '../kube/objects.ts'

export const TASK_NAMESPACE = 'kube-system'
export const TASK_CONTAINER = 'installer'
const FALLBACK_IMAGE = 'registry.k8s.io/pause:3.10'
/** So that one that a killed command left behind does not stay privileged permanently. It is made anew if need be. */
const LIFETIME_SECONDS = 3600

export interface TaskPodOptions {
  /** By default one that the node has already. */
  image?: string
  /** Gives the pod that is created in place of `pod`. */
  patchPod?: (pod: KubePod, node: KubeNode) => KubePod
}

/** The sandbox's, or else the smallest. */
function imageOn({ status }: KubeNode): string {
  const images = (status?.images ?? []).toSorted((a, b) => (a.sizeBytes ?? 0) - (b.sizeBytes ?? 0))
  const names = images.flatMap(({ names = [] }) => names.find((name) => !name.includes('@')) ?? names.slice(0, 1))
  return names.find((name) => /\/pause[:@]/.test(name)) ?? names[0] ?? FALLBACK_IMAGE
}

/** `purpose` keeps one command from deleting another's pod. */
export function taskPodName(node: string, purpose: string): string {
  const digest = createHash('sha256').update(node).digest('hex').slice(0, 6)
  return `metalman-${purpose}-${node.slice(0, 30).replace(/[^a-z\d]+/g, '-')}-${digest}`
}

export function taskPod(node: KubeNode, purpose: string, { image, patchPod }: TaskPodOptions): KubePod {
  const nodeName = node.metadata?.name ?? ''
  // The runtime would create a folder that the host lacks.
  const folders = ['usr', 'lib', ...(node.status?.nodeInfo?.architecture === 'amd64' ? ['lib64'] : [])]
  const metadata = { name: taskPodName(nodeName, purpose), namespace: TASK_NAMESPACE }
  const container = {
    name: TASK_CONTAINER,
    image: image ?? imageOn(node),
    imagePullPolicy: 'IfNotPresent',
    command: onHost('sleep', String(LIFETIME_SECONDS)),
    env: [{ name: 'PATH', value: '/opt/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' }],
    securityContext: { privileged: true, runAsUser: 0 },
    volumeMounts: folders.map((name) => ({ name, mountPath: `/${name}`, readOnly: true })),
  }
  const pod: KubePod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { ...metadata, labels: { [TASK_POD_LABEL]: purpose } },
    spec: {
      nodeName,
      hostPID: true,
      hostNetwork: true,
      restartPolicy: 'Never',
      priorityClassName: 'system-node-critical',
      automountServiceAccountToken: false,
      terminationGracePeriodSeconds: 1,
      tolerations: [{ operator: 'Exists' }],
      containers: [container],
      volumes: folders.map((name) => ({ name, hostPath: { path: `/${name}`, type: 'Directory' } })),
    },
  }
  const patched = patchPod?.(pod, node) ?? pod
  // It must be found again, and on that node.
  const labels = { ...patched.metadata?.labels, [TASK_POD_LABEL]: purpose }
  return {
    ...patched,
    metadata: { ...patched.metadata, ...metadata, labels },
    spec: { containers: [], ...patched.spec, nodeName },
  }
}

export function onHost(...command: string[]): string[] {
  return ['/usr/bin/nsenter', '--target', '1', '--mount', '--uts', '--ipc', '--', ...command]
}

/** Mappings are merged and null removes a field. Entries of a list are merged by `name`; one without is added. */
export function withPatch(base: unknown, patch: unknown): unknown {
  if (Array.isArray(base) && Array.isArray(patch) && patch.every(isObject)) {
    const isPair = (one: unknown, other: unknown): boolean =>
      isObject(one) && isObject(other) && one.name !== undefined && one.name === other.name
    const merged = base.map((entry) => withPatch(entry, patch.find((change) => isPair(entry, change)) ?? entry))
    return [...merged, ...patch.filter((change) => !base.some((entry) => isPair(entry, change)))]
  }
  if (base === patch || !isObject(base) || !isObject(patch)) return patch
  const changed = Object.entries(patch).map(([key, value]) => [key, withPatch(base[key], value)])
  return Object.fromEntries(
    Object.entries({ ...base, ...Object.fromEntries(changed) }).filter(([, value]) => value !== null),
  )
}
