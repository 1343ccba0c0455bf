import { isCreatedHere } from '../api/cluster.ts'
import type { Cluster } from '../api/cluster-schema.ts'
import type { Kube } from '../kube/client.ts'
import type { Store } from '../store/store.ts'
import { ownCa } from './cluster-info.ts'
import { type Kubeconfig, kubeconfigFor } from './kubeconfig.ts'
import { type AccessRequest, expiryOf, signThroughApi, signWithOwnCa } from './user-access.ts'

/** With a new client certificate, signed by our own CA if the cluster has one, and else through its API. */
export async function issueKubeconfig(
  { kube, store, cluster }: { kube: Kube; store?: Store; cluster?: Cluster },
  request: AccessRequest,
): Promise<{ config: Kubeconfig; expiresAt: string }> {
  const isOurs = store && cluster && isCreatedHere(cluster)
  const pair = await (isOurs ? signWithOwnCa(store, cluster, request) : signThroughApi(kube, request))
  const entry = kube.config.getCurrentCluster()
  // The prefix keeps a merge from touching an entry that the user made.
  const names = { cluster: `metalman-${cluster?.metadata.name ?? entry?.name}`, user: request.user ?? 'admin' }
  const address = { server: kube.server, ca: ownCa(kube), tlsServerName: entry?.tlsServerName }
  const user = { 'client-certificate-data': btoa(pair.certificate), 'client-key-data': btoa(pair.key) }
  return { config: kubeconfigFor(address, names, user), expiresAt: expiryOf(pair) }
}
