// The targets of a large operation are kept in pages, so that a change to one machine reads and writes one page.
import type { MachineOperation, OperationTarget } from '../../api/operation-schema.ts'
import type { Resource } from '../../api/resource.ts'
import type { Database } from './database.ts'
import { PAGED_FORMAT } from './format.ts'

const PAGE_SIZE = 25
/** Fewer stay in the operation's own row. */
const FEWEST_PAGED = 101
const KIND = 'MachineOperation/targets'
const OPERATIONS_KEPT = 16

interface Page {
  revision: number
  /** Frozen, since every reader gets the same objects. */
  targets: OperationTarget[]
}

/** An operation as its own row has it. */
type Head = MachineOperation & { pages?: number }

const keyOf = (name: string, index: number): string => `${name}/${String(index).padStart(6, '0')}`
/** A name has no "/", and "0" is the character after it. */
const OF_NAME = "FROM resources WHERE kind = ? AND key > ? || '/' AND key < ? || '0'"

export function isPaged(resource: Resource | undefined): resource is MachineOperation {
  return resource?.kind === 'MachineOperation' && (resource.status?.targets?.length ?? 0) >= FEWEST_PAGED
}

export function withTargets<R extends Resource | undefined>(resource: R, targets: OperationTarget[] | undefined): R {
  return resource && { ...resource, status: { ...(resource as MachineOperation).status, targets } }
}

/** Every method must run inside a transaction. */
export class Pages {
  readonly #database: Database
  /** By uid. A page is good for as long as its row has that revision. */
  readonly #known = new Map<string | undefined, Page[]>()
  /** The last that was read, since every request of its installers reads it again. */
  #joined: { version: string; targets: OperationTarget[] } | undefined

  constructor(database: Database) {
    this.#database = database
  }

  /** The whole of what a row holds. Its targets are shared, and must not be changed. */
  join<R extends Resource>(row: R): R {
    if (!('pages' in row)) return row
    const { pages: _count, ...head } = row as Head
    const version = `${head.metadata.uid} ${head.metadata.resourceVersion}`
    if (this.#joined?.version !== version) {
      const targets = ([] as OperationTarget[]).concat(...this.#read(head).map((page) => page.targets))
      this.#joined = { version, targets }
    }
    return withTargets(head, this.#joined.targets) as R
  }

  /** Stores the pages that differ, and gives what is left for the operation's own row. */
  write(operation: MachineOperation, revision: number): Head {
    const { metadata, status: { targets = [] } = {} } = operation
    const [stored, count] = [this.#read(operation), Math.ceil(targets.length / PAGE_SIZE)]
    for (let index = 0; index < count; index++) {
      const page = targets.slice(index * PAGE_SIZE, (index + 1) * PAGE_SIZE)
      if (areSame(page, stored[index]?.targets)) continue
      const row = [KIND, keyOf(metadata.name, index), revision, JSON.stringify(page)]
      this.#database.run('REPLACE INTO resources VALUES (?, ?, ?, ?)', ...row)
    }
    if (stored.length > count) this.delete(operation, count)
    if (stored.length === 0) this.#database.needFormat(PAGED_FORMAT)
    return { ...withTargets(operation, undefined), pages: count }
  }

  delete({ metadata: { name } }: MachineOperation, from = 0): void {
    this.#database.run(`DELETE ${OF_NAME} AND key >= ?`, KIND, name, name, keyOf(name, from))
  }

  /** After a transaction that was rolled back, whose revisions will be given out again. */
  forget(): void {
    this.#known.clear()
    this.#joined = undefined
  }

  #read({ metadata: { name, uid } }: MachineOperation): Page[] {
    const before = this.#known.get(uid)
    const list = this.#database.value<string>(
      `SELECT json_group_array(revision) FROM (SELECT revision ${OF_NAME} ORDER BY key)`,
      KIND,
      name,
      name,
    )
    const pages = (JSON.parse(list ?? '[]') as number[]).map((revision, index): Page => {
      if (before?.[index]?.revision === revision) return before[index]
      const body = this.#database.value<string>(
        'SELECT body FROM resources WHERE kind = ? AND key = ?',
        KIND,
        keyOf(name, index),
      )
      return {
        revision,
        targets: this.#database.parse<OperationTarget[]>(body ?? '').map((target) => Object.freeze(target)),
      }
    })
    if (!before && this.#known.size >= OPERATIONS_KEPT) this.forget()
    this.#known.set(uid, pages)
    return pages
  }
}

/** Quick where the two share their objects. */
export function areSame(one: OperationTarget[], other: OperationTarget[] | undefined): boolean {
  return (
    one.length === other?.length &&
    one.every((target, index) => target === other[index] || JSON.stringify(target) === JSON.stringify(other[index]))
  )
}
