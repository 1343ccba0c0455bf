// All that can be found wrong with a join before the disk is touched.
import {
  clusterNameOf,
  CONTROL_PLANE_LABEL,
  hasApi,
  INSTALL_LABEL,
  nodeNameOf,
  OWNER_LABEL,
  roleOf,
} from '../../api/cluster.ts'
import type { Cluster } from '../../api/cluster-schema.ts'
import type { JoinStatus } from '../../api/install-status.ts'
import { architectureOf, specOf } from '../../api/machine.ts'
import type { Machine, NodeStatus } from '../../api/machine-schema.ts'
import { requireCluster } from '../../cluster/access.ts'
import { readCni } from '../../cluster/cni.ts'
import type { KnownClusters } from '../../cluster/known-clusters.ts'
import { survivingPeers } from '../../cluster/leave.ts'
import { operatorsToken } from '../../cluster/machine-token.ts'
import { addressesOf, isAtAddressOf, isOwnNode } from '../../cluster/membership.ts'
import { readPki } from '../../cluster/pki.ts'
import { refreshClusterInfo } from '../../cluster/refresh.ts'
import { certificatesIn } from '../../common/certificates.ts'
import { hasCode, InputError, isFrom } from '../../common/errors.ts'
import { someOf } from '../../common/some-of.ts'
import { planJoin, type PlanOptions } from '../../first-boot/node/plan.ts'
import { alreadyInstalled } from '../../install/marks.ts'
import type { Kube } from '../../kube/client.ts'
import { isNodeReady, type KubeNode, nodePath } from '../../kube/objects.ts'
import { announcedVersion } from '../../rollouts/upgrade/managed.ts'
import type { Store } from '../../store/store.ts'
import type { StageContext } from '../operations/stages.ts'
import type { Preparer } from './preparer.ts'

export interface JoinCheckOptions extends PlanOptions {
  store: Store
  clusters: KnownClusters
  preparer: Preparer
  /** Of every site, from memory. */
  machines: () => Machine[]
}

export interface PreparedJoin {
  join: JoinStatus
  /** A Node of that name which the machine does not know of yet, and has to leave first. */
  earlier?: Omit<NodeStatus, 'since'>
}

function nameInUse({ nodeName, cluster }: JoinStatus, holder: string): InputError {
  return new InputError(
    'node-name-in-use',
    `the node name "${nodeName}" in cluster "${cluster}" belongs to ${holder}`,
    {
      hint: 'choose another with spec.kubernetes.nodeRef, or remove that node first',
    },
  )
}

function requireOwnName(machine: Machine, join: JoinStatus, machines: Machine[]): void {
  const rival = machines.find((other) => {
    const { node } = other.status ?? {}
    const isWanted = clusterNameOf(other) === join.cluster && nodeNameOf(other) === join.nodeName
    return (
      other.metadata.uid !== machine.metadata.uid &&
      (isWanted || (node?.cluster === join.cluster && node.name === join.nodeName))
    )
  })
  if (rival) throw nameInUse(join, `machine "${rival.metadata.name}"`)
}

/** A Ready Node is running somewhere, and only its address or its owner label can show that it is here. */
async function findEarlier(
  kube: Kube,
  { machine, operation }: StageContext,
  join: JoinStatus,
): Promise<PreparedJoin['earlier']> {
  const node = await kube.get<KubeNode>(nodePath(join.nodeName))
  if (!node || (machine.status?.node?.cluster === join.cluster && isOwnNode(machine, node))) return undefined
  const { uid, labels = {} } = node.metadata ?? {}
  const addresses = addressesOf(node)
  const isHere = labels[OWNER_LABEL] === machine.metadata.uid || isAtAddressOf(machine, node)
  if (isNodeReady(node) && addresses.length > 0 && !isHere) throw nameInUse(join, `a Ready Node at ${addresses[0]}`)
  // The installer would see that too, but only after the Node had been drained.
  if (operation.spec.firstInstall && isNodeReady(node) && INSTALL_LABEL in labels) {
    throw alreadyInstalled(machine, `it runs as the Ready Node "${join.nodeName}", which metalman installed`)
  }
  const role = CONTROL_PLANE_LABEL in labels ? 'control-plane' : 'worker'
  return { cluster: join.cluster, role, name: join.nodeName, uid, install: '' }
}

async function requireMatchingPki(store: Store, cluster: Cluster): Promise<void> {
  const [own = ''] = certificatesIn((await readPki(store, cluster)).ca.certificate)
  if (cluster.status?.info?.ca.includes(own) !== false) return
  throw new InputError('bad-cluster-pki', `the CA that is stored for "${cluster.metadata.name}" is not the cluster's`, {
    hint: `apply secret "${cluster.metadata.name}-pki" with the files of a running control plane`,
  })
}

/** One that the cluster is not ready for, or has left behind, gives way to the usual one. */
async function planAtAnnouncedVersion(
  store: Store,
  machine: Machine,
  cluster: Cluster,
  options: PlanOptions,
): Promise<JoinStatus> {
  const version = announcedVersion(machine, cluster, await store.list('MachinePool'))
  const kubernetes = { ...specOf(machine).kubernetes, version }
  try {
    if (version && hasApi(cluster))
      return planJoin({ ...machine, effectiveSpec: { ...specOf(machine), kubernetes } }, cluster, options)
  } catch (error) {
    if (!hasCode(error, 'cannot-join')) throw error
  }
  return planJoin(machine, cluster, options)
}

/** With the API down a control plane cannot join, and its disk may hold the last good copy of etcd. */
async function refuseVainWipe(store: Store, machine: Machine, { metadata: { name } }: Cluster): Promise<void> {
  const peers = (await survivingPeers(store, machine, name)).map(({ metadata }) => metadata.name)
  if (peers.length === 0) return
  throw new InputError('cannot-join', `cluster "${name}" does not answer, so this control plane could not join again`, {
    hint: `bring ${someOf(peers)} back first, or repave all control planes together to get an empty cluster`,
  })
}

/** Undefined for a machine that names no cluster. */
export async function prepareJoin(
  { store, clusters, preparer, machines, ...planOptions }: JoinCheckOptions,
  context: StageContext,
): Promise<PreparedJoin | undefined> {
  const { machine, operation, signal, progress } = context
  const name = clusterNameOf(machine)
  if (name === undefined) return undefined
  const stored = await requireCluster(store, name)
  const forcedOn = (error: unknown): undefined => {
    if (!operation.spec.parameters?.force || !isFrom(error, 'kube')) throw error
  }
  const live = hasApi(stored) ? await refreshClusterInfo(store, clusters, stored).catch(forcedOn) : undefined
  const cluster = live ?? stored
  if (!live && hasApi(stored) && roleOf(machine) === 'control-plane') await refuseVainWipe(store, machine, stored)
  const join = await planAtAnnouncedVersion(store, machine, cluster, planOptions)
  requireOwnName(machine, join, machines())
  const kube = live && (await clusters.connect(name))
  const earlier = kube && (await findEarlier(kube, context, join))
  if (join.method === 'external') return { join, earlier }

  if (kube) await operatorsToken(kube, machine, cluster)
  if (join.role === 'control-plane') await requireMatchingPki(store, cluster)
  if (join.role === 'control-plane' && !hasApi(cluster)) await readCni(store, cluster, signal)
  const request = {
    version: join.version,
    architecture: architectureOf(machine),
    source: cluster.spec.binaries?.source,
  }
  return { join: { ...join, binaries: await preparer.binaries(request, { signal, onProgress: progress }) }, earlier }
}
