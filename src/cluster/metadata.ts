// What a Node should carry for its Machine. No I/O.
import { nodeLabelsFor, nodeTaintsFor, OWNER_LABEL, taintId } from '../api/cluster.ts'
import type { Cluster } from '../api/cluster-schema.ts'
import { isOpen } from '../api/install.ts'
import type { Machine } from '../api/machine-schema.ts'
import { specOf } from '../api/machine.ts'
import { maintenanceOf } from '../api/maintenance.ts'
import { parseObject } from '../common/json.ts'
import type { KubeNode } from '../kube/objects.ts'
import { CORDON_ANNOTATION } from './drain.ts'

const AUTOSCALER_ANNOTATION = 'cluster.k8s.io/machine'
/** Lists the labels and taints that are ours, so that one taken out of the spec is taken off, and no other. */
const MANAGED_ANNOTATION = 'metalman.dev/managed'
/** An agent lifts these once it has set the node up. */
const STARTUP_TAINT = /(?:not-ready|uninitialized)$/

function managedOn({ metadata }: KubeNode, field: 'labels' | 'taints'): string[] {
  const list = parseObject(metadata?.annotations?.[MANAGED_ANNOTATION] ?? '')?.[field]
  return Array.isArray(list) ? list.map(String) : []
}

/** The Node as it should be. */
export function syncedNode(node: KubeNode, machine: Machine, cluster: Cluster): KubeNode {
  const synced = structuredClone(node)
  const [metadata, spec] = [(synced.metadata ??= {}), (synced.spec ??= {})]
  const [labels, annotations] = [(metadata.labels ??= {}), (metadata.annotations ??= {})]
  labels[OWNER_LABEL] = machine.metadata.uid ?? ''
  annotations[AUTOSCALER_ANNOTATION] = machine.metadata.name
  if (!cluster.spec.node?.externalCloudProvider) spec.providerID ||= `metalman://${machine.metadata.uid}`

  const isLeaving = machine.metadata.deletionTimestamp ?? maintenanceOf(machine) ?? isOpen(machine.status?.install)
  if (annotations[CORDON_ANNOTATION] === 'leaving' && !isLeaving) {
    delete annotations[CORDON_ANNOTATION]
    delete spec.unschedulable
  }
  // A spec that names another cluster is meant for the next install.
  if (specOf(machine).kubernetes?.clusterRef?.name !== cluster.metadata.name) return synced

  const wantedLabels = nodeLabelsFor(machine, cluster)
  for (const key of managedOn(node, 'labels')) if (!(key in wantedLabels)) delete labels[key]
  Object.assign(labels, wantedLabels)

  const wanted = nodeTaintsFor(machine, cluster).filter(({ key }) => !STARTUP_TAINT.test(key))
  const byId = new Map((spec.taints ?? []).map((taint) => [taintId(taint), taint]))
  for (const id of managedOn(node, 'taints')) if (!wanted.some((taint) => taintId(taint) === id)) byId.delete(id)
  for (const taint of wanted) {
    const present = byId.get(taintId(taint))
    if (!present || present.value !== taint.value) byId.set(taintId(taint), taint)
  }
  if (spec.taints || byId.size > 0) spec.taints = [...byId.values()]
  annotations[MANAGED_ANNOTATION] = JSON.stringify({ labels: Object.keys(wantedLabels), taints: wanted.map(taintId) })
  return synced
}
