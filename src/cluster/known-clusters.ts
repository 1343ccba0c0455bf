import type { Cluster } from '../api/cluster-schema.ts'
import type { Kube } from '../kube/client.ts'
import type { Store, WatchEvent } from '../store/store.ts'
import { ClusterConnections } from './access.ts'

/** The store's Clusters as a server last saw them, and its connections to them. */
export class KnownClusters {
  /** Each is told the name of a cluster that was written or deleted. */
  readonly listeners: ((name: string) => void)[] = []
  readonly #clusters = new Map<string, Cluster>()
  readonly #connections: ClusterConnections

  constructor(store: Store) {
    this.#connections = new ClusterConnections(store)
  }

  onEvent({ type, resource }: WatchEvent<Cluster>): void {
    const { name } = resource.metadata
    if (type === 'put') this.#clusters.set(name, resource)
    else this.#clusters.delete(name)
    for (const listener of this.listeners) listener(name)
  }

  named(name: string): Cluster | undefined {
    return this.#clusters.get(name)
  }

  all(): Cluster[] {
    return [...this.#clusters.values()]
  }

  /** Contacts nothing. Fails with `no-such-cluster`. */
  connect(name: string): Promise<Kube> {
    return this.#connections.connect(name)
  }
}

export const PROBE_MS = 5000

/** Whether something answers at the endpoint with a certificate of this cluster's CA. */
export async function isApiUp(clusters: KnownClusters, name: string): Promise<boolean> {
  const answer = (await clusters.connect(name)).request('GET', '/version', { timeoutMs: PROBE_MS })
  return answer.then(() => true).catch(() => false)
}
