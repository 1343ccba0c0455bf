import { createRequire } from 'node:module'

type Value = string | number

/** The part of the `node:sqlite` API that the store uses. */
export interface Connection {
  exec(sql: string): void
  prepare(sql: string): Statement
  close(): void
}

export interface Statement {
  run(...values: Value[]): unknown
  all(...values: Value[]): unknown[]
}

interface Driver {
  DatabaseSync: new (path: string) => Connection
}

function builtInDriver(): Driver | undefined {
  // Node announces the module as experimental while loading it, which an operator can do nothing about.
  const emitWarning: unknown = Reflect.get(process, 'emitWarning')
  process.emitWarning = () => {}
  try {
    return process.getBuiltinModule('node:sqlite') as Driver | undefined
  } finally {
    Reflect.set(process, 'emitWarning', emitWarning)
  }
}

/** Node 20 has no SQLite of its own; the package offers the same API. */
export function connect(path: string): Connection {
  const driver = builtInDriver() ?? (createRequire(import.meta.url)('@photostructure/sqlite') as Driver)
  return new driver.DatabaseSync(path)
}
