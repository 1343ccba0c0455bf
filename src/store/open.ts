import { SqliteStore } from './sqlite/sqlite-store.ts'
import type { Store } from './store.ts'

/** Opens the local store, making it if there is none. Any number of processes may do so at once. */
export function openStore({ stateDir }: { stateDir: string }): Promise<Store> {
  return SqliteStore.open(stateDir)
}
