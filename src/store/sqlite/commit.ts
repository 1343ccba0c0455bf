import { isDeepStrictEqual } from 'node:util'
import { keyOf, type Kind, type Resource, type Resources } from '../../api/resource.ts'
import { checkPrecondition, outcome } from '../changes.ts'
import { claimsOf, inUse } from '../claims.ts'
import type { Change } from '../store.ts'
import type { Database } from './database.ts'
import { storeFailure } from './failures.ts'
import { tableOf } from './format.ts'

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

function takeClaims(database: Database, resource: Resource): void {
  const { name } = resource.metadata
  for (const claim of claimsOf(resource)) {
    const holder = database.value<string>('SELECT holder FROM claims WHERE claim = ?', claim.id)
    if (holder === undefined) database.run('INSERT INTO claims VALUES (?, ?)', claim.id, name)
    else if (holder !== name) throw inUse(claim, name, holder)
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
    const stored = outcome(change, current)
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
