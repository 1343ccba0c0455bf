import { setTimeout as sleep } from 'node:timers/promises'
import { describeResource, type Kind, type Resources } from '../api/resource.ts'
import { errorCode, OperatorError } from '../common/errors.ts'
import type { Store } from './store.ts'

const MAX_ATTEMPTS = 50
const LOST_RACE = new Set(['conflict', 'already-exists', 'not-found'])

/** Runs `attempt`, which reads and then commits, again whenever another writer got in between the two. */
export async function retryOnConflict<T>(attempt: () => Promise<T>): Promise<T> {
  for (let count = 1; ; count++) {
    try {
      return await attempt()
    } catch (error) {
      if (!LOST_RACE.has(errorCode(error) ?? '') || count === MAX_ATTEMPTS) throw error
    }
    await sleep(Math.random() * Math.min(2 ** count, 100))
  }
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
