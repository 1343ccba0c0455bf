// With `--host` a command runs on the jump host, while its user's files are on the host where it was typed.

/** The most of a file that one call carries. */
export const CHUNK_BYTES: number = 4 * 2 ** 20

export interface Caller {
  workingFolder: string
  /** Has the caller's metalman make a call, and blocks until it answers. Arguments and result are JSON. */
  ask<T>(call: string, ...args: unknown[]): T
  /** Copies a file or a folder to this host, and gives the copy's path. Undefined if the caller has none there. */
  upload(path: string): string | undefined
}

let current: Caller | undefined

/** Undefined if the user's files are on this host. */
export function caller(): Caller | undefined {
  return current
}

export function setCaller(remote: Caller | undefined): void {
  current = remote
}
