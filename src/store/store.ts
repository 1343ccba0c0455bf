import type { Kind, Resource, Resources } from '../api/resource.ts'
import { errorCode } from '../common/errors.ts'

/**
 * - `create` fails with code `already-exists`.
 * - `update` writes everything but `status`; `update-status` writes only `status`.
 * - Those two and `delete` fail with `not-found`, or with `conflict` when `metadata.resourceVersion` is out of date.
 * - A write that takes another machine's MAC or address fails with `in-use`, naming the holder. Only the
 *   outcome of the whole commit counts, so two machines can swap.
 * - While a resource has finalizers, `delete` only sets its `deletionTimestamp`. It goes with the last finalizer.
 * - An update that changes nothing keeps the `resourceVersion`; a write that gives none is unconditional.
 */
export interface Change {
  action: 'create' | 'update' | 'update-status' | 'delete'
  resource: Resource
}

export interface WatchEvent<R extends Resource> {
  type: 'put' | 'delete'
  /** For `delete`, the last state that this watch delivered. */
  resource: R
}

export interface WatchListener<R extends Resource> {
  onEvent(event: WatchEvent<R>): void
  /** Called with an error when changes can no longer be followed, and with undefined once they can again. */
  onHealth?(error: unknown): void
}

export interface Store extends AsyncDisposable {
  /** `key` is what `keyOf` gives. */
  get<K extends Kind>(kind: K, key: string): Promise<Resources[K] | undefined>
  /** Sorted by key. */
  list<K extends Kind>(kind: K): Promise<Resources[K][]>
  /** Makes all the changes or none, durably, and returns each resource as stored. A dry run only checks. */
  commit(changes: Change[], options?: { dryRun?: boolean }): Promise<Resource[]>
  /**
   * Delivers the present state as `put` events, resolves, then delivers changes by any process within a second.
   * Changes in quick succession may be delivered as their final state only.
   */
  watch<K extends Kind>(kind: K, listener: WatchListener<Resources[K]>): Promise<Disposable>
}

/** The store itself failed, which is no fault of the machine that was being worked on. */
export function isStoreFailure(error: unknown): boolean {
  return errorCode(error)?.startsWith('store-') ?? false
}
