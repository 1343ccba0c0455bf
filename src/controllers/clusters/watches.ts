import { hasApi } from '../../api/cluster.ts'
import { CLIENT_SIGNER } from '../../cluster/client-csr.ts'
import { CLUSTER_INFO } from '../../cluster/cluster-info.ts'
import type { KnownClusters } from '../../cluster/known-clusters.ts'
import { SERVING_SIGNER } from '../../cluster/serving-csr.ts'
import type { Query } from '../../kube/client.ts'
import { csrPath, type KubeCsr } from '../../kube/csr.ts'
import { type Follower, followObjects } from '../../kube/follow.ts'
import { apiPath, type KubeConfigMap, type KubeNode, type KubeObject, NODES } from '../../kube/objects.ts'

export interface ClusterEvents {
  /** Its spec or its cluster-info has changed. */
  onCluster(cluster: string): void
  /** Its API has gone away or come back. */
  onReachability(cluster: string): void
  onNode(cluster: string, node: KubeNode): void
  onCsr(cluster: string, csr: KubeCsr): void
}

/** Follows every cluster that has an API, for as long as it has one. */
export class ClusterWatches implements Disposable {
  readonly #clusters: KnownClusters
  readonly #events: ClusterEvents
  readonly #open = new Map<string, { basis: string; watches: Disposable[] }>()
  #isStopped = false

  constructor(clusters: KnownClusters, events: ClusterEvents) {
    this.#clusters = clusters
    this.#events = events
    clusters.listeners.push((name) => this.#update(name))
    for (const { metadata } of clusters.all()) this.#update(metadata.name)
  }

  [Symbol.dispose](): void {
    this.#isStopped = true
    for (const name of this.#open.keys()) this.#update(name)
  }

  #update(name: string): void {
    const cluster = this.#isStopped ? undefined : this.#clusters.named(name)
    const { uid, generation } = cluster?.metadata ?? {}
    const basis = cluster && hasApi(cluster) ? `${uid} ${generation} ${cluster.status?.initializedAt}` : undefined
    const open = this.#open.get(name)
    if (open?.basis === basis) return
    for (const watch of open?.watches ?? []) watch[Symbol.dispose]()
    this.#open.delete(name)
    if (basis !== undefined) this.#open.set(name, { basis, watches: this.#watch(name) })
    this.#events.onCluster(name)
    this.#events.onReachability(name)
  }

  #watch(name: string): Disposable[] {
    const events = this.#events
    const follow = <T extends KubeObject>(path: string, query: Query, follower: Follower<T>): Disposable =>
      followObjects(() => this.#clusters.connect(name), { path, query }, follower)
    let [isReachable, published] = [true, '']
    const onHealth = (error: unknown): void => {
      if (isReachable === (error === undefined)) return
      isReachable = !isReachable
      events.onCluster(name)
      events.onReachability(name)
    }
    const onInfo = (type: string, { data }: KubeConfigMap): void => {
      // Every token adds a signature to it, which is no news.
      const now = `${type} ${data?.kubeconfig}`
      if (now !== published) events.onCluster(name)
      published = now
    }
    const configMaps = apiPath('v1', 'configmaps', { namespace: CLUSTER_INFO.namespace })
    return [
      follow(configMaps, { fieldSelector: `metadata.name=${CLUSTER_INFO.name}` }, { onEvent: onInfo }),
      follow<KubeNode>(NODES, {}, { onEvent: (_type, node) => events.onNode(name, node), onHealth }),
      ...[SERVING_SIGNER, CLIENT_SIGNER].map((signer) =>
        follow<KubeCsr>(
          csrPath(),
          { fieldSelector: `spec.signerName=${signer}` },
          { onEvent: (type, csr) => type === 'put' && events.onCsr(name, csr) },
        ),
      ),
    ]
  }
}
