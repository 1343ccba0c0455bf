import { describeResource, type Kind, type Resource, type Resources } from '../api/resource.ts'
import { hasCode, OperatorError } from '../common/errors.ts'
import { type Backoff, retry } from '../common/wait.ts'
import type { Change, Store } from './store.ts'

const MAX_ATTEMPTS = 50
export const RACE_BACKOFF: Backoff = { firstMs: 2, longestMs: 100 }

/** Runs `attempt`, which reads and then commits, again whenever another writer got in between the two. */
export function retryOnConflict<T>(attempt: () => Promise<T>): Promise<T> {
  const when = (error: unknown): boolean => hasCode(error, 'conflict', 'already-exists', 'not-found')
  return retry({ backoff: RACE_BACKOFF, attempts: MAX_ATTEMPTS, when }, () => attempt())
}

/**
 * Read, modify, write. `edit` changes the resource in place and may run several times.
 * Fails with `not-found` if there is no such resource.
 */
export async function modify<K extends Kind>(
  store: Store,
  { kind, key, part }: { kind: K; key: string; part: 'spec' | 'status' },
  edit: (resource: Resources[K]) => void,
): Promise<Resources[K]> {
  const stored = await retryOnConflict(async () => {
    const resource = await store.get(kind, key)
    if (!resource) return undefined
    edit(resource)
    return (await store.commit([{ action: part === 'spec' ? 'update' : 'update-status', resource }]))[0]
  })
  if (!stored) throw new OperatorError('not-found', `there is no ${describeResource(kind, key)}`)
  return stored as Resources[K]
}

/** The changes that delete a resource whatever its finalizers. */
export function removalOf(resource: Resource): Change[] {
  const metadata = { ...resource.metadata, resourceVersion: undefined, finalizers: undefined }
  const released = { ...resource, metadata }
  const actions = metadata.deletionTimestamp ? (['update'] as const) : (['update', 'delete'] as const)
  return (resource.metadata.finalizers?.length ? actions : (['delete'] as const)).map((action) => ({
    action,
    resource: released,
  }))
}
