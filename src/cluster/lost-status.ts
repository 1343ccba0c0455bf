// A Cluster that was deleted and applied again has no status, and would pass for one that has never run.
import { API_SERVER_PORT, controlPlaneOf, endpointOf, givenEndpointOf } from '../api/cluster.ts'
import type { Cluster } from '../api/cluster-schema.ts'
import type { Machine } from '../api/machine-schema.ts'
import { hasCode, isFrom } from '../common/errors.ts'
import { modify } from '../store/modify.ts'
import type { Store } from '../store/store.ts'
import { connectToCluster } from './access.ts'
import { PROBE_MS } from './known-clusters.ts'
import { ownAddresses } from './membership.ts'

/**
 * For a cluster whose status says that it was never initialized. Gives the sign that it was, if there is one, and
 * stores that it is once its API answers under its CA. `asking` is a machine that has just been installed anew.
 */
export async function recoverStatus(
  store: Store,
  cluster: Cluster,
  machines: Machine[],
  asking?: Machine,
): Promise<string | undefined> {
  const { name, uid } = cluster.metadata
  if (cluster.status?.endpoint) return undefined
  const planes = machines.filter((one) => controlPlaneOf(one) === name && one.metadata.uid !== asking?.metadata.uid)
  const oldestFirst = planes.toSorted(
    (a, b) => Date.parse(a.status?.node?.since ?? '') - Date.parse(b.status?.node?.since ?? ''),
  )
  const atPlanes = oldestFirst.flatMap(ownAddresses).map((address) => `${address}:${API_SERVER_PORT}`)
  const expected = endpointOf(cluster, machines) ?? []
  let sign: string | undefined
  for (const endpoint of new Set(givenEndpointOf(cluster) ? [expected].flat() : atPlanes.concat(expected))) {
    try {
      const kube = await connectToCluster(store, { ...cluster, status: { endpoint, initializedAt: 'perhaps' } })
      await kube.request('GET', '/version', { timeoutMs: PROBE_MS })
    } catch (error) {
      if (!isFrom(error, 'kube')) throw error
      if (hasCode(error, 'kube-untrusted')) sign ??= `an API with another CA answers at ${endpoint}`
      continue
    }
    await modify(store, { kind: 'Cluster', key: name, part: 'status' }, (current) => {
      if (current.metadata.uid !== uid || current.status?.endpoint) return
      current.status = { ...current.status, endpoint, initializedAt: new Date().toISOString() }
    })
    return `its API answers at ${endpoint}`
  }
  const [known] = planes.filter(({ status }) => (status?.node?.since ?? '') > (cluster.status?.resetAt ?? ''))
  return sign ?? (known && `machine "${known.metadata.name}" is its control plane, although its API does not answer`)
}
