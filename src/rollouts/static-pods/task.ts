// What a node is handed for one revision; see templates/tasks/static-pod.sh.
import type * as Api from '@kubernetes/client-node'
import { digestOfJson } from '../../common/json.ts'
import type { KubeNode, Wire } from '../../kube/objects.ts'
import type { Task, TaskFile } from '../node-shell.ts'
import { manifestOf, nameOf, type StaticPod, type Volumes } from './manifest.ts'
import { REVISIONS_KEPT } from './revisions.ts'

export interface Installation {
  content: StaticPod
  number: number
  node: KubeNode
  /** Only the unrevisioned files are to change. */
  isRunning: boolean
  steadyMs: number
  startupMs: number
}

function filesIn(folder: string, volumes: Volumes): TaskFile[] {
  return Object.entries(volumes).flatMap(([volume, files]) =>
    files.map(({ path, mode, content }) => ({
      path: `${folder}/${volume}/${path}`,
      mode,
      bytes: Buffer.from(content, 'base64'),
    })),
  )
}

/** The container's own test of readiness, as words for the monitor. gRPC is taken for TCP. */
function probeOf({ readinessProbe, startupProbe, livenessProbe, ports }: Wire<Api.V1Container>): string[] {
  const { exec, httpGet, tcpSocket, grpc, timeoutSeconds = 1 } = readinessProbe ?? startupProbe ?? livenessProbe ?? {}
  const { host = '', port } = { ...(httpGet ?? tcpSocket ?? grpc) } as { host?: string; port?: string | number }
  const number = String(ports?.find(({ name }) => name === port)?.containerPort ?? port)
  const limit = String(timeoutSeconds + 1)
  if (exec) return ['exec', limit, ...(exec.command ?? [])]
  if (!httpGet) return port === undefined ? ['none'] : ['tcp', limit, host, number]
  const headers = httpGet.httpHeaders?.flatMap(({ name, value }) => ['--header', `${name}: ${value}`]) ?? []
  return [
    'http',
    limit,
    host,
    number,
    httpGet.scheme?.toLowerCase() ?? 'http',
    httpGet.path?.replace(/^\//, '') ?? '',
    ...headers,
  ]
}

export function staticPodTask(
  ticket: string,
  { content, number, node, isRunning, steadyMs, startupMs }: Installation,
): Task {
  const { pod, volumes, shared } = content
  const text = (path: string, value: string): TaskFile => ({ path, mode: 0o600, bytes: Buffer.from(value) })
  const containers = pod.spec?.containers ?? []
  const hostAddress = node.status?.addresses?.find(({ type }) => type === 'InternalIP')?.address ?? '127.0.0.1'
  return {
    id: `static-pod-${ticket}`,
    scripts: ['static-pod.sh', 'startup-monitor.sh'],
    settings: {
      NAME: nameOf(content).name,
      REVISION: isRunning ? '' : number,
      VOLUMES: Object.keys(volumes).join(' '),
      SHARED: Object.keys(shared).join(' '),
      CONTAINERS: containers.map(({ name }) => name).join(' '),
      POD_ADDRESS: pod.spec?.hostNetwork ? hostAddress : '',
      STEADY_SECONDS: Math.ceil(steadyMs / 1000),
      WAIT_SECONDS: Math.ceil(startupMs / 1000),
      KEPT: REVISIONS_KEPT,
    },
    files: [
      text('revision/pod.json', manifestOf(content, number)),
      text('revision/digest', digestOfJson({ pod, volumes })),
      ...filesIn('revision/volumes', volumes),
      ...filesIn('shared', shared),
      ...containers.map((container) =>
        text(
          `probes/${container.name}`,
          probeOf(container)
            .map((word) => `${word}\0`)
            .join(''),
        ),
      ),
    ],
  }
}
