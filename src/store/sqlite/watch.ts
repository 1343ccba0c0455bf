import { isDeepStrictEqual } from 'node:util'
import { keyOf, type Kind, type Resources } from '../../api/resource.ts'
import type { WatchEvent, WatchListener } from '../store.ts'
import { currentRevision, decode } from './commit.ts'
import type { Database } from './database.ts'
import { tableOf } from './format.ts'

const POLL_MS = 100
/** Only a count shows a deletion, and to count thousands at every poll would cost more than all else. */
const COUNTING = { fromRows: 500, everyMs: 600 }

/** Follows one kind by polling the store's revision, which costs one row read while nothing changes. */
export class Watch<K extends Kind> implements Disposable {
  readonly #database: Database
  readonly #kind: K
  readonly #listener: WatchListener<Resources[K]>
  readonly #delivered = new Map<string, Resources[K]>()
  #revision = -1
  #countedAt = -Infinity
  #owesCount = false
  #timer: NodeJS.Timeout | undefined
  #stopped = false
  #failing = false

  constructor(database: Database, kind: K, listener: WatchListener<Resources[K]>) {
    this.#database = database
    this.#kind = kind
    this.#listener = listener
  }

  async start(): Promise<void> {
    await this.#catchUp()
    this.#schedule()
  }

  [Symbol.dispose](): void {
    this.#stopped = true
    clearTimeout(this.#timer)
  }

  #schedule(): void {
    if (!this.#stopped) this.#timer = setTimeout(() => void this.#poll(), POLL_MS)
  }

  async #poll(): Promise<void> {
    const failure = await this.#catchUp().catch((error: unknown) => error)
    const failing = failure !== undefined
    if (failing !== this.#failing && !this.#stopped) this.#listener.onHealth?.(failure)
    this.#failing = failing
    this.#schedule()
  }

  async #catchUp(): Promise<void> {
    const { revision, events } = await this.#database.transaction('read', () => {
      const revision = currentRevision(this.#database)
      return { revision, events: revision === this.#revision && !this.#owesCount ? [] : this.#readEvents() }
    })
    for (const event of events) {
      if (this.#stopped) return
      this.#listener.onEvent(event)
      if (event.type === 'put') this.#delivered.set(keyOf(event.resource.metadata), event.resource)
      else this.#delivered.delete(keyOf(event.resource.metadata))
    }
    this.#revision = revision
  }

  /** Deletions come first: a machine that was put may have taken over the address of one that is gone. */
  #readEvents(): WatchEvent<Resources[K]>[] {
    const database = this.#database
    const rows = `FROM ${tableOf(this.#kind)} WHERE kind = ?`
    const changed = database
      .column<string>(`SELECT body ${rows} AND revision > ? ORDER BY revision`, this.#kind, this.#revision)
      .map((body) => decode<K>(database, body))
    const puts = changed.map((resource) => ({ type: 'put' as const, resource }))
    const added = changed.filter(({ metadata }) => !this.#delivered.has(keyOf(metadata))).length
    const isStatusOnly = changed.every(({ metadata }) => {
      const before = this.#delivered.get(keyOf(metadata))?.metadata
      return isDeepStrictEqual({ ...before, resourceVersion: metadata.resourceVersion }, metadata)
    })
    this.#owesCount =
      isStatusOnly && this.#delivered.size > COUNTING.fromRows && performance.now() - this.#countedAt < COUNTING.everyMs
    if (this.#owesCount) return puts
    this.#countedAt = performance.now()
    if (database.value(`SELECT count(*) ${rows}`, this.#kind) === this.#delivered.size + added) return puts
    const present = new Set(database.column<string>(`SELECT key ${rows}`, this.#kind))
    const gone = [...this.#delivered].filter(([key]) => !present.has(key))
    return [...gone.map(([, resource]) => ({ type: 'delete' as const, resource })), ...puts]
  }
}
