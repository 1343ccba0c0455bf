/** A Kubernetes client for a cluster that holds one ConfigMap, which is all that a rollout's record needs. */
export function oneConfigMap(initial?: { path: string; body: any }) {
  let { path, body } = initial ?? {}
  let version = 0
  const kube: any = {
    get: async (wanted: string) => (wanted === path ? structuredClone(body) : undefined),
    async request(method: string, target: string, { body: sent }: any) {
      path = method === 'POST' ? `${target}/${sent.metadata.name}` : target
      return (body = { ...sent, metadata: { ...sent.metadata, resourceVersion: String(++version) } })
    },
  }
  return { kube, stored: () => ({ path, body }) }
}
