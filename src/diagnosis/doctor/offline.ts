import type { Machine } from '../../api/machine-schema.ts'
import { type CacheOptions, nodeKindsOf, requireBundledImages } from '../../cluster/needs.ts'
import { prepareBinaries } from '../../images/binaries/prepare.ts'
import type { Store } from '../../store/store.ts'
import { failure, type Finding } from './finding.ts'

/** Whether the cache has all that the nodes of offline clusters need. Downloads nothing. */
export async function checkBundle(store: Store, machines: Machine[], options: CacheOptions): Promise<Finding[]> {
  const findings = new Map<string, Finding>()
  const check = 'bundle'
  for (const cluster of (await store.list('Cluster')).filter(({ spec }) => spec.offline)) {
    const [kinds, before] = [nodeKindsOf(cluster, machines), findings.size]
    const note = (error: unknown): void => {
      const finding = failure(check, error, 'make the bundle again')
      const message = `cluster "${cluster.metadata.name}": ${finding.message}`
      findings.set(message, { ...finding, message })
    }
    for (const kind of kinds) {
      await prepareBinaries(kind, { ...options, onProgress: () => undefined }).catch(note)
      await requireBundledImages(store, cluster, kind, options).catch(note)
    }
    const message = `the cache has the binaries and container images of cluster "${cluster.metadata.name}"`
    if (kinds.length > 0 && findings.size === before) findings.set(message, { check, status: 'ok', message })
  }
  return [...findings.values()]
}
