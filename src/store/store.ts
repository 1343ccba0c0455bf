import type { Kind, Resource, Resources } from '../api/resource.ts'
import { isFrom } from '../common/errors.ts'
import type { ServerEvent } from '../common/report.ts'

/**
 * - `create` fails with code `already-exists`.
 * - `update` writes everything but `status`; `update-status` writes only `status`.
 * - Those two and `delete` fail with `not-found`, or with `conflict` when `metadata.resourceVersion` is out of date.
 * - A write that takes another machine's MAC or address fails with `in-use`, naming the holder. Only the
 *   outcome of the whole commit counts, so two machines can swap.
 * - While a resource has finalizers, `delete` only sets its `deletionTimestamp`. It goes with the last finalizer.
 * - `restore` puts a resource from another store in place of any of its key, with its uid, times and status.
 * - An update that changes nothing keeps the `resourceVersion`; a write that gives none is unconditional.
 */
export interface Change {
  action: 'create' | 'update' | 'update-status' | 'delete' | 'restore'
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

/** What a backup or a move carries. Server records are about running processes, and stay behind. */
export const STATE_KINDS = [
  'Secret',
  'ConfigMap',
  'Cluster',
  'MachinePool',
  'MachineProfile',
  'Machine',
  'MachineOperation',
  'Timeline',
  'Discovery',
  'Erasure',
] as const

export interface Store extends AsyncDisposable {
  readonly backEnd: 'local' | 'kubernetes'
  /** How messages name it. */
  readonly location: string
  /** `key` is what `keyOf` gives. */
  get<K extends Kind>(kind: K, key: string): Promise<Resources[K] | undefined>
  /** As `get`, and as fresh, but cheap for thousands of targets. The result is shared, and must not be changed. */
  peekOperation?(name: string): Promise<Resources['MachineOperation'] | undefined>
  /** Sorted by key. */
  list<K extends Kind>(kind: K): Promise<Resources[K][]>
  /** Every resource of `STATE_KINDS`, as they all were at one moment. */
  snapshot(): Promise<Resource[]>
  /**
   * Makes all the changes or none, durably, and returns each resource as stored. A dry run only checks.
   * Kubernetes has no transactions: there all are checked first, and a later failure can leave the first ones made.
   */
  commit(changes: Change[], options?: { dryRun?: boolean }): Promise<Resource[]>
  /**
   * Delivers the present state as `put` events, resolves, then delivers changes by any process within a second.
   * Changes in quick succession may be delivered as their final state only.
   */
  watch<K extends Kind>(kind: K, listener: WatchListener<Resources[K]>): Promise<Disposable>
  /** A Secret or ConfigMap of the cluster around the store, which is no part of its state. */
  borrow?<K extends 'Secret' | 'ConfigMap'>(kind: K, namespace: string, name: string): Promise<Resources[K] | undefined>
  /** Shows an event of a machine to the cluster's own tools. */
  recordEvent?(machine: string, event: ServerEvent): Promise<void>
}

export function peekOperation(store: Store, name: string): Promise<Resources['MachineOperation'] | undefined> {
  return store.peekOperation?.(name) ?? store.get('MachineOperation', name)
}

/** The store itself failed, which is no fault of the machine that was being worked on. */
export function isStoreFailure(error: unknown): boolean {
  return isFrom(error, 'store')
}

/** The same store, with another way to commit. */
export function withCommit(store: Store, commit: Store['commit']): Store {
  return {
    backEnd: store.backEnd,
    location: store.location,
    get: store.get.bind(store),
    peekOperation: store.peekOperation?.bind(store),
    list: store.list.bind(store),
    snapshot: store.snapshot.bind(store),
    watch: store.watch.bind(store),
    borrow: store.borrow?.bind(store),
    recordEvent: store.recordEvent?.bind(store),
    commit,
    [Symbol.asyncDispose]: () => store[Symbol.asyncDispose](),
  }
}

/** The same store, but `check` may refuse each commit by throwing. */
export function guardWrites(store: Store, check: () => void): Store {
  return withCommit(store, async (changes, options) => {
    check()
    return store.commit(changes, options)
  })
}
