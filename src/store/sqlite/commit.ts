import { isDeepStrictEqual } from 'node:util'
import type { MachineOperation } from '../../api/operation-schema.ts'
import { keyOf, type Kind, type Resource, type Resources } from '../../api/resource.ts'
import { checkPrecondition, outcome } from '../changes.ts'
import { claimsOf, inUse } from '../claims.ts'
import type { Change } from '../store.ts'
import type { Database } from './database.ts'
import { tableOf } from './format.ts'
import { areSame, isPaged, withTargets } from './pages.ts'

/** Inside a transaction. The targets of a large operation are shared. */
export function decode<K extends Kind>(database: Database, body: string): Resources[K] {
  return database.pages.join(database.parse<Resources[K]>(body))
}

export function readOne<K extends Kind>(database: Database, kind: K, key: string): Resources[K] | undefined {
  const body = database.value<string>(`SELECT body FROM ${tableOf(kind)} WHERE kind = ? AND key = ?`, kind, key)
  return body === undefined ? undefined : decode<K>(database, body)
}

export function currentRevision(database: Database): number {
  return database.value<number>('SELECT revision FROM counter') ?? 0
}

function takeClaims(database: Database, resource: Resource): void {
  const { name } = resource.metadata
  for (const claim of claimsOf(resource)) {
    const holder = database.value<string>('SELECT holder FROM claims WHERE claim = ?', claim.id)
    if (holder === undefined) database.run('INSERT INTO claims VALUES (?, ?)', claim.id, name)
    else if (holder !== name) throw inUse(claim, name, holder)
  }
}

/** As `outcome`, without copying thousands of targets. */
function pagedOutcome({ action, resource }: Change, current: Resource | undefined): Resource | undefined {
  const source = current && (action === 'update' || action === 'delete') ? current : resource
  const { status } = source as MachineOperation
  const head = outcome(
    { action, resource: withTargets(resource, undefined) },
    isPaged(current) ? withTargets(current, undefined) : current,
  )
  return isPaged(source) ? withTargets(head, status?.targets) : head
}

function isSame(one: Resource | undefined, other: Resource): boolean {
  if (!isPaged(one) || !isPaged(other)) return isDeepStrictEqual(one, other)
  const heads = [withTargets(one, undefined), withTargets(other, undefined)]
  return isDeepStrictEqual(heads[0], heads[1]) && areSame(one.status?.targets ?? [], other.status?.targets)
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
    const stored = isPaged(change.resource) ? pagedOutcome(change, current) : outcome(change, current)
    if (current && isSame(stored, current)) return current

    revision += 1
    if (isPaged(current) && !isPaged(stored)) database.pages.delete(current)
    // A status holds no claim, and is what is written most.
    const keepsClaims = change.action === 'update-status' && !claimants.has(`${kind}/${key}`)
    // Claims made earlier in this commit are not in the table yet, and the same names there belong to others.
    if (current && !keepsClaims && !claimants.delete(`${kind}/${key}`)) {
      for (const { id } of claimsOf(current)) database.run('DELETE FROM claims WHERE claim = ?', id)
    }
    if (!stored) {
      database.run(`DELETE FROM ${tableOf(kind)} WHERE kind = ? AND key = ?`, kind, key)
      return current ?? change.resource
    }
    stored.metadata.resourceVersion = String(revision)
    const row = isPaged(stored) ? database.pages.write(stored, revision) : stored
    database.run(`REPLACE INTO ${tableOf(kind)} VALUES (?, ?, ?, ?)`, kind, key, revision, JSON.stringify(row))
    if (!keepsClaims) claimants.set(`${kind}/${key}`, stored)
    return database.pages.join(row)
  })

  // Only now that every old claim is released, so that the order of the changes does not matter.
  for (const resource of claimants.values()) takeClaims(database, resource)
  database.run('UPDATE counter SET revision = ? WHERE revision < ?', revision, revision)
  return results
}
