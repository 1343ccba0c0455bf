// What an operator should know of clusters, when they or their control planes are written.
import { isDeepStrictEqual } from 'node:util'
import type { Cluster } from '../api/cluster-schema.ts'
import { clusterNameOf, controlPlanesOf, givenEndpointOf, hasApi, isCreatedHere, roleOf } from '../api/cluster.ts'
import { asJson } from '../common/json.ts'
import { machinesAfter, outcomeOf, type Put } from '../inventory/put.ts'
import type { Store } from '../store/store.ts'

/** `after` is the store as it will be. */
export async function clusterWarnings(store: Store, after: Store, puts: Put[]): Promise<string[]> {
  const changed = puts.filter((put) => outcomeOf(put) !== 'unchanged')
  const planes = machinesAfter(changed).filter((machine) => roleOf(machine) === 'control-plane')
  const edited = changed.flatMap(({ wanted }) => (wanted.kind === 'Cluster' ? wanted.metadata.name : []))
  const names = new Set([...edited, ...planes.flatMap((machine) => clusterNameOf(machine) ?? [])])
  if (names.size === 0) return []
  const byName = new Map(
    [...(await store.list('Machine')), ...machinesAfter(puts)].map((one) => [one.metadata.name, one]),
  )
  const warnings: string[] = []
  for (const name of names) {
    const [cluster, before] = [await after.get('Cluster', name), await store.get('Cluster', name)]
    if (!cluster || !isCreatedHere(cluster)) continue
    if (!givenEndpointOf(cluster) && controlPlanesOf(cluster, [...byName.values()]).length > 1) {
      const advice = hasApi(cluster) ? 'that cannot be changed any more' : 'give it a controlPlane.vip'
      warnings.push(`cluster "${name}" has several control planes, but its API depends on the first one; ${advice}`)
    }
    const forNodes = ({ spec: { node, controlPlane: plane, offline } }: Cluster): unknown => {
      const { labels: _labels, taints: _taints, ...rest } = node ?? {}
      return asJson([rest, offline, plane?.kubeadmConfig, plane?.imageRepository, plane?.certSANs, plane?.auditLog])
    }
    if (before && hasApi(before) && !isDeepStrictEqual(forNodes(before), forNodes(cluster))) {
      warnings.push(
        `the running nodes of cluster "${name}" are as they were; see "metalman cluster reconfigure ${name} --dry-run"`,
      )
    }
  }
  return warnings
}
