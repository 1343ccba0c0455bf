import type { Machine } from '../api/machine-schema.ts'
import type { MachinePool } from '../api/pool-schema.ts'
import { hasCode } from '../common/errors.ts'
import { modify } from '../store/modify.ts'
import type { Store } from '../store/store.ts'

export type Annotations = Record<string, string | undefined>

/** Undefined removes an annotation. Leaves alone a resource that has gone, or was made anew. */
export async function annotate(
  store: Store,
  { kind, metadata: { name, uid } }: Machine | MachinePool,
  changes: Annotations | ((present: Annotations) => Annotations),
): Promise<void> {
  await modify(store, { kind, key: name, part: 'spec' }, ({ metadata }) => {
    if (metadata.uid !== uid) return
    const { annotations = {} } = metadata
    const all = Object.entries({ ...annotations, ...(typeof changes === 'function' ? changes(annotations) : changes) })
    const kept = all.filter((pair): pair is [string, string] => pair[1] !== undefined)
    metadata.annotations = kept.length > 0 ? Object.fromEntries(kept) : undefined
  }).catch((error: unknown) => {
    if (!hasCode(error, 'not-found')) throw error
  })
}
