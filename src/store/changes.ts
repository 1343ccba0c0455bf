// What a change does to a resource, in any back end.
import { randomUUID } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import { describeResource, keyOf, type Resource } from '../api/resource.ts'
import { OperatorError } from '../common/errors.ts'
import { asJson } from '../common/json.ts'
import type { Change } from './store.ts'

/** What every kind has in common, as far as writing goes. */
export type Stored = Resource & { spec?: unknown; status?: unknown }

export function lostRace(
  code: 'already-exists' | 'not-found' | 'conflict',
  { kind, metadata }: Resource,
): OperatorError {
  const what = describeResource(kind, keyOf(metadata))
  if (code === 'already-exists') return new OperatorError(code, `${what} already exists`)
  if (code === 'not-found') return new OperatorError(code, `there is no ${what}`)
  return new OperatorError(code, `${what} was changed by someone else meanwhile`, { hint: 'try again' })
}

export function checkPrecondition({ action, resource }: Change, current: Stored | undefined): void {
  if (action === 'restore') return
  if (action === 'create') {
    if (current) throw lostRace('already-exists', resource)
    return
  }
  if (!current) throw lostRace('not-found', resource)
  const { resourceVersion = current.metadata.resourceVersion } = resource.metadata
  if (resourceVersion !== current.metadata.resourceVersion) throw lostRace('conflict', resource)
}

function changed(action: Change['action'], wanted: Stored, current: Stored | undefined): Stored {
  const now = new Date().toISOString().replace(/\.\d+/, '')
  if (action === 'restore') {
    return { ...wanted, metadata: { ...wanted.metadata, resourceVersion: current?.metadata.resourceVersion } }
  }
  if (!current) {
    const own = { uid: randomUUID(), generation: 1, creationTimestamp: now, deletionTimestamp: undefined }
    return { ...wanted, metadata: Object.assign({}, wanted.metadata, own) }
  }
  if (action === 'delete') return { ...current, metadata: { deletionTimestamp: now, ...current.metadata } }
  if (action === 'update-status') return { ...current, status: wanted.status } as Stored
  const { uid, resourceVersion, creationTimestamp, deletionTimestamp, generation: before = 1 } = current.metadata
  const generation = isDeepStrictEqual(wanted.spec, current.spec) ? before : before + 1
  const metadata = { ...wanted.metadata, uid, resourceVersion, generation, creationTimestamp, deletionTimestamp }
  return { ...wanted, metadata, status: current.status } as Stored
}

/** The resource after the change, still with its old `resourceVersion`. Undefined if it is gone. */
export function outcome({ action, resource }: Change, current: Stored | undefined): Stored | undefined {
  const next = changed(action, current ? asJson(resource) : resource, current)
  return next.metadata.deletionTimestamp && !next.metadata.finalizers?.length ? undefined : asJson(next)
}
