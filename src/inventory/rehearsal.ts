// A view of a store in which deletions can be tried, so that each guard sees what the steps before it will leave.
import { keyOf, type Kind, type Resource, type Resources } from '../api/resource.ts'
import { guardWrites, type Store } from '../store/store.ts'

export interface Rehearsal extends Store {
  /** Takes them out of the view at once, whatever their finalizers. */
  drop(resources: Resource[]): void
}

/** Equal for two states of one resource, and for its manifest. */
export function idOf({ kind, metadata }: Resource): string {
  return `${kind.toLowerCase()}/${keyOf(metadata)}`
}

/** Nothing reaches `store`. `written` are taken to have been stored. */
export function rehearsalOf(store: Store, written: Resource[] = []): Rehearsal {
  const kinds = new Map<Kind, Map<string, Resource>>()
  const dropped = new Set<string>()
  const drop = (resources: Resource[]): void => resources.forEach((resource) => dropped.add(idOf(resource)))
  async function load<K extends Kind>(kind: K): Promise<Map<string, Resources[K]>> {
    if (!kinds.has(kind)) {
      const all = [...(await store.list(kind)), ...written.filter((resource) => resource.kind === kind)]
      kinds.set(kind, new Map(all.map((resource) => [keyOf(resource.metadata), resource])))
    }
    return kinds.get(kind) as Map<string, Resources[K]>
  }
  return {
    ...guardWrites(store, () => undefined),
    drop,
    async get(kind, key) {
      const resource = (await load(kind)).get(key)
      return resource && !dropped.has(idOf(resource)) ? resource : undefined
    },
    list: async (kind) => [...(await load(kind)).values()].filter((resource) => !dropped.has(idOf(resource))),
    async commit(changes) {
      drop(changes.filter(({ action }) => action === 'delete').map(({ resource }) => resource))
      return changes.map(({ resource }) => resource)
    },
  }
}
