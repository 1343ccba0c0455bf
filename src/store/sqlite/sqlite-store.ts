import { dirname, resolve } from 'node:path'
import type { Kind, Resource, Resources } from '../../api/resource.ts'
import { type Change, STATE_KINDS, type Store, type WatchListener } from '../store.ts'
import { applyChanges, decode, readOne } from './commit.ts'
import { Database } from './database.ts'
import { tableOf } from './format.ts'
import { Watch } from './watch.ts'

export class SqliteStore implements Store {
  readonly backEnd = 'local'
  readonly location: string
  readonly #database: Database
  readonly #watches = new Set<Disposable>()

  private constructor(database: Database) {
    this.#database = database
    this.location = dirname(database.path)
  }

  static async open(stateDir: string): Promise<SqliteStore> {
    return new SqliteStore(await Database.open(resolve(stateDir, 'state.db')))
  }

  /** What `open` would make in a new folder, without touching the disk. */
  static async empty(stateDir: string): Promise<SqliteStore> {
    return new SqliteStore(await Database.open(resolve(stateDir, 'state.db'), true))
  }

  get<K extends Kind>(kind: K, key: string): Promise<Resources[K] | undefined> {
    return this.#database.transaction('read', () => readOne(this.#database, kind, key))
  }

  async list<K extends Kind>(kind: K): Promise<Resources[K][]> {
    const bodies = await this.#database.transaction('read', () => this.#bodiesOf(kind))
    return bodies.map((body) => decode<K>(this.#database, body))
  }

  async snapshot(): Promise<Resource[]> {
    const bodies = await this.#database.transaction('read', () => STATE_KINDS.flatMap((kind) => this.#bodiesOf(kind)))
    return bodies.map((body) => decode(this.#database, body))
  }

  commit(changes: Change[], { dryRun = false }: { dryRun?: boolean } = {}): Promise<Resource[]> {
    return this.#database.transaction(dryRun ? 'rehearse' : 'write', () => applyChanges(this.#database, changes))
  }

  async watch<K extends Kind>(kind: K, listener: WatchListener<Resources[K]>): Promise<Disposable> {
    const watch = new Watch(this.#database, kind, listener)
    const stop = (): void => {
      watch[Symbol.dispose]()
      this.#watches.delete(watch)
    }
    this.#watches.add(watch)
    await watch.start()
    return { [Symbol.dispose]: stop }
  }

  [Symbol.asyncDispose](): Promise<void> {
    for (const watch of this.#watches) watch[Symbol.dispose]()
    this.#database.close()
    return Promise.resolve()
  }

  #bodiesOf(kind: Kind): string[] {
    return this.#database.column<string>(`SELECT body FROM ${tableOf(kind)} WHERE kind = ? ORDER BY key`, kind)
  }
}
