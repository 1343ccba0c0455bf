import { randomUUID } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import { describeResource, keyOf, type Kind, type Resource, type Resources } from '../../api/resource.ts'
import { OperatorError } from '../../common/errors.ts'
import { claimsOf, describeClash } from '../claims.ts'
import type { Change } from '../store.ts'
import type { Database } from './database.ts'
import { storeFailure } from './failures.ts'
import { tableOf } from './format.ts'

/** What every kind has in common, as far as writing goes. */
type Stored = Resource & { spec?: unknown; status?: unknown }

export function decode<K extends Kind>(database: Database, body: string): Resources[K] {
  try {
    return JSON.parse(body) as Resources[K]
  } catch {
    // The parser's message quotes the text, which may be a secret.
    throw storeFailure('corrupt', database.path, 'a record is not JSON')
  }
}

export function readOne<K extends Kind>(database: Database, kind: K, key: string): Resources[K] | undefined {
  const body = database.value<string>(`SELECT body FROM ${tableOf(kind)} WHERE kind = ? AND key = ?`, kind, key)
  return body === undefined ? undefined : decode<K>(database, body)
}

export function currentRevision(database: Database): number {
  return database.value<number>('SELECT revision FROM counter') ?? 0
}

function checkPrecondition({ action, resource }: Change, current: Stored | undefined): void {
  const what = describeResource(resource.kind, keyOf(resource.metadata))
  if (action === 'create') {
    if (current) throw new OperatorError('already-exists', `${what} already exists`)
    return
  }
  if (!current) throw new OperatorError('not-found', `there is no ${what}`)
  const { resourceVersion } = resource.metadata
  if (resourceVersion !== undefined && resourceVersion !== current.metadata.resourceVersion) {
    throw new OperatorError('conflict', `${what} was changed by someone else meanwhile`, { hint: 'try again' })
  }
}

/** The resource after the change, still with its old `resourceVersion`. */
function outcome(action: Change['action'], wanted: Stored, current: Stored | undefined): Stored {
  const now = new Date().toISOString().replace(/\.\d+/, '')
  if (!current) {
    const own = { uid: randomUUID(), generation: 1, creationTimestamp: now, deletionTimestamp: undefined }
    return { ...wanted, metadata: { ...wanted.metadata, ...own } }
  }
  if (action === 'delete') return { ...current, metadata: { deletionTimestamp: now, ...current.metadata } }
  if (action === 'update-status') return { ...current, status: wanted.status } as Stored
  const { uid, resourceVersion, creationTimestamp, deletionTimestamp, generation: before = 1 } = current.metadata
  const generation = isDeepStrictEqual(wanted.spec, current.spec) ? before : before + 1
  const metadata = { ...wanted.metadata, uid, resourceVersion, generation, creationTimestamp, deletionTimestamp }
  return { ...wanted, metadata, status: current.status } as Stored
}

/** Drops undefined fields, and every tie to the caller's objects. */
function asStored(resource: Stored): Stored {
  return JSON.parse(JSON.stringify(resource)) as Stored
}

function takeClaims(database: Database, resource: Resource): void {
  const { name } = resource.metadata
  for (const claim of claimsOf(resource)) {
    const holder = database.value<string>('SELECT holder FROM claims WHERE claim = ?', claim.id)
    if (holder === undefined) database.run('INSERT INTO claims VALUES (?, ?)', claim.id, name)
    else if (holder !== name) {
      throw new OperatorError('in-use', describeClash(claim, name, holder), {
        hint: `choose another, or see "metalman machine get ${holder}"`,
      })
    }
  }
}

/** Must run inside a write transaction, which a throw rolls back. */
export function applyChanges(database: Database, changes: Change[]): Resource[] {
  let revision = currentRevision(database)
  const claimants = new Map<string, Resource>()

  const results = changes.map((change) => {
    const { kind, metadata } = change.resource
    const key = keyOf(metadata)
    const current = readOne(database, kind, key)
    checkPrecondition(change, current)
    const next = outcome(change.action, asStored(change.resource), current)
    const stored = next.metadata.deletionTimestamp && !next.metadata.finalizers?.length ? undefined : asStored(next)
    if (current && isDeepStrictEqual(stored, current)) return current

    revision += 1
    // Claims made earlier in this commit are not in the table yet, and the same names there belong to others.
    if (current && !claimants.delete(`${kind}/${key}`)) {
      for (const { id } of claimsOf(current)) database.run('DELETE FROM claims WHERE claim = ?', id)
    }
    if (!stored) {
      database.run(`DELETE FROM ${tableOf(kind)} WHERE kind = ? AND key = ?`, kind, key)
      return current ?? change.resource
    }
    stored.metadata.resourceVersion = String(revision)
    database.run(`REPLACE INTO ${tableOf(kind)} VALUES (?, ?, ?, ?)`, kind, key, revision, JSON.stringify(stored))
    claimants.set(`${kind}/${key}`, stored)
    return stored
  })

  // Only now that every old claim is released, so that the order of the changes does not matter.
  for (const resource of claimants.values()) takeClaims(database, resource)
  database.run('UPDATE counter SET revision = ? WHERE revision < ?', revision, revision)
  return results
}
