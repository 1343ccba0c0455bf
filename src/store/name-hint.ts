import type { Kind } from '../api/resource.ts'
import { suggest } from '../common/suggest.ts'
import type { Store } from './store.ts'

/** For a name that is not in the store: the one that it may be a slip for, or else `otherwise`. */
export async function nameHint(store: Store, kind: Kind, name: string, otherwise: string): Promise<string> {
  const names = (await store.list(kind)).map(({ metadata }) => metadata.name)
  const near = suggest(name, names)
  return near ? `did you mean "${near}"?` : otherwise
}
