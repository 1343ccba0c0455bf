// What a rollout needs to know of a cluster's nodes.
import { parse } from 'yaml'
import { CONTROL_PLANE_LABEL } from '../api/cluster.ts'
import { Etcd } from '../cluster/etcd.ts'
import { InputError, OperatorError } from '../common/errors.ts'
import { isObject, type JsonObject } from '../common/json.ts'
import type { Kube } from '../kube/client.ts'
import {
  apiPath,
  isNodeReachable,
  isNodeReady,
  isPodReady,
  type KubeConfigMap,
  type KubeNode,
  type KubePod,
  nodePath,
  NODES,
  readyCondition,
} from '../kube/objects.ts'
import type { Facts, NodeFacts } from '../cluster/rollout-progress.ts'

/** Beyond Kubernetes' own limit, the record of a rollout would not fit its ConfigMap. */
const MAX_NODES = 5000
/** kubeadm's static pods, in the order in which they need each other. */
export const COMPONENTS: string[] = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler']

export interface NodeChoice {
  /** By default every node. */
  isChosen?: (node: KubeNode, isControlPlane: boolean) => boolean
}

export interface Member {
  name: string
  node: KubeNode
  isControlPlane: boolean
  /** The mirrors of kubeadm's static pods. */
  components: KubePod[]
}

function listComponents(kube: Kube): Promise<KubePod[]> {
  return kube.list<KubePod>(apiPath('v1', 'pods', { namespace: 'kube-system' }), {
    labelSelector: `tier=control-plane,component in (${COMPONENTS.join(',')})`,
  })
}

function memberOf(node: KubeNode, pods: KubePod[]): Member {
  const { name = '', labels = {} } = node.metadata ?? {}
  const components = pods.filter(({ spec }) => spec?.nodeName === name)
  return { name, node, components, isControlPlane: CONTROL_PLANE_LABEL in labels || components.length > 0 }
}

export async function listMembers(kube: Kube): Promise<Member[]> {
  const [nodes, pods] = await Promise.all([kube.list<KubeNode>(NODES), listComponents(kube)])
  if (nodes.length > MAX_NODES) throw new InputError('too-many', `the cluster has more than ${MAX_NODES} nodes`)
  return nodes.map((node) => memberOf(node, pods))
}

export function componentOf({ components }: Member, name: string): KubePod | undefined {
  return components.find(({ metadata }) => metadata?.labels?.component === name)
}

export function whyUnready(member: Member): string | undefined {
  const { node, isControlPlane, components } = member
  if (!isNodeReady(node)) return `the Node is not Ready: ${readyCondition(node)?.message ?? 'it has no status'}`
  if (isControlPlane && !componentOf(member, 'kube-apiserver')) return 'it runs no kube-apiserver'
  const unready = components.find((pod) => !isPodReady(pod))
  return unready && `pod ${unready.metadata?.name} is not Ready`
}

export function factsOf(
  member: Member,
  own: Pick<NodeFacts, 'isChosen' | 'isCurrent'> & Partial<NodeFacts>,
): NodeFacts {
  const { name, node, isControlPlane } = member
  const isReachable = isNodeReachable(node)
  const age = Date.parse(node.metadata?.creationTimestamp ?? '') || 0
  return { name, isControlPlane, isReady: !whyUnready(member), isReachable, age, ...own }
}

/** For a job that restarts etcd. It is asked only when a control plane could be next, since that takes an exec. */
export async function withEtcd(kube: Kube, nodes: NodeFacts[], isIdle: boolean): Promise<Facts> {
  const isAhead = nodes.some(({ isControlPlane, isChosen }) => isControlPlane && isChosen)
  const down = nodes.filter(({ isReady }) => !isReady).map(({ name }) => ({ name, addresses: [] }))
  const etcd = isIdle && isAhead ? await Etcd.find(kube, down) : undefined
  if (!etcd) return { nodes }
  const voters = (await etcd.members()).filter(({ isLearner }) => !isLearner)
  const [members = [], healthy = []] = [voters, await etcd.healthy(voters)].map((all) => all.map(({ name }) => name))
  return { nodes, etcd: { members, healthy } }
}

/** kubeadm's ClusterConfiguration. Fails with `not-kubeadm`. */
export async function kubeadmSettings(kube: Kube): Promise<JsonObject> {
  const map = await kube.get<KubeConfigMap>(
    apiPath('v1', 'configmaps', { namespace: 'kube-system', name: 'kubeadm-config' }),
  )
  const settings: unknown = parse(map?.data?.ClusterConfiguration ?? '', { logLevel: 'error' })
  if (isObject(settings)) return settings
  throw new InputError('not-kubeadm', `kubeadm did not make the cluster at ${kube.server}: it has no kubeadm-config`, {
    hint: 'use the tools of its distribution',
  })
}

/** Fails permanently if the Node is gone. */
export async function requireNode(kube: Kube, name: string): Promise<KubeNode> {
  const node = await kube.get<KubeNode>(nodePath(name))
  if (node) return node
  throw new OperatorError('no-such-node', 'its Node was deleted', { retry: 'futile' })
}

export async function requireMember(kube: Kube, name: string): Promise<Member> {
  return memberOf(await requireNode(kube, name), await listComponents(kube))
}
