// Synchronous on purpose: for thousands of small files, a promise per call costs several times the call itself.
import { closeSync, constants, fstatSync, openSync, readdirSync, readlinkSync, readSync } from 'node:fs'
import { realpathSync, statSync } from 'node:fs'
import { join, relative, resolve, sep } from 'node:path'
import { errorCode, InputError } from '../../common/errors.ts'
import { decode, unreadable } from '../../common/read-text.ts'
import type { Path } from '../../common/yaml-documents.ts'
import type { Context } from './context.ts'

const MAX_BYTES = 256 * 2 ** 20
const MAX_ENTRIES = 100_000

/** `path` starts with a slash and leads from the root of the tree; for the root itself it is empty. */
export type TreeEntry = { path: string } & (
  { kind: 'directory' } | { kind: 'file'; bytes: Buffer; isExecutable: boolean } | { kind: 'link'; target: string }
)

function refusal(message: string): InputError {
  return new InputError('local-file', message)
}

function isWithin(folder: string, path: string): boolean {
  return relative(folder, path).split(sep)[0] !== '..'
}

/** The files that one config may embed. A fault is reported against the field `at`, and gives no result. */
export class LocalFiles {
  readonly #context: Context
  readonly #folder: string | undefined
  #bytes = 0
  #entries = 0

  constructor(context: Context, folder: string | undefined) {
    this.#context = context
    this.#folder = folder
  }

  bytes(name: string, at: Path): Buffer | undefined {
    return this.#attempt(name, at, () => {
      const path = this.#resolve(name)
      // Before opening it, since merely opening a device can have effects.
      const stats = statSync(path)
      if (stats.isDirectory()) throw refusal(`${name} is a folder; name a file, or use storage.trees`)
      if (!stats.isFile()) throw refusal(`${name} is a pipe, socket or device; only regular files can be embedded`)
      return this.#read(path).bytes
    })
  }

  text(name: string, at: Path): string | undefined {
    const bytes = this.bytes(name, at)
    const text = bytes && decode(bytes)
    if (bytes && text === undefined) this.#context.error(at, `${name} is not UTF-8 or UTF-16 text; save it as UTF-8`)
    return text
  }

  /** Visits each folder before its contents, and those in byte order of their names. Links are not followed. */
  walk(name: string, at: Path, visit: (entry: TreeEntry) => void): void {
    const descend = (root: string, folder: string): void => {
      visit({ kind: 'directory', path: folder })
      const children = readdirSync(root + folder, { withFileTypes: true })
        .map((child) => ({ child, order: Buffer.from(child.name) }))
        .sort((left, right) => left.order.compare(right.order))
      for (const { child } of children) {
        if (this.#isOverLimit) return
        const path = `${folder}/${child.name}`
        const shown = name.replace(/\/$/, '') + path
        this.#attempt(shown, at, () => {
          if (child.name.includes('\ufffd')) throw refusal(`the name of ${shown} is not UTF-8; rename it`)
          if (child.isFile()) return visit({ kind: 'file', path, ...this.#read(root + path) })
          this.#spend(0)
          if (child.isDirectory()) return descend(root, path)
          if (child.isSymbolicLink()) return visit({ kind: 'link', path, target: readlinkSync(root + path) })
          throw refusal(`${shown} is a pipe, socket or device; a tree may hold only files, folders and symbolic links`)
        })
      }
    }
    this.#attempt(name, at, () => {
      const root = this.#resolve(name)
      if (!statSync(root).isDirectory()) throw refusal(`${name} is not a folder; for one file, use storage.files`)
      descend(root, '')
    })
  }

  get #isOverLimit(): boolean {
    return this.#bytes > MAX_BYTES || this.#entries > MAX_ENTRIES
  }

  #spend(bytes: number): void {
    this.#bytes += bytes
    this.#entries++
    if (!this.#isOverLimit) return
    const limit = this.#bytes > MAX_BYTES ? `${MAX_BYTES / 2 ** 20} MiB` : `${MAX_ENTRIES} entries`
    throw refusal(`local files exceed the limit of ${limit} for one config; let the machine fetch them from a URL`)
  }

  #attempt<Result>(name: string, at: Path, action: () => Result): Result | undefined {
    if (this.#isOverLimit) return undefined
    try {
      return action()
    } catch (error) {
      if (errorCode(error) === undefined) throw error
      const { message } = error instanceof InputError ? error : unreadable(join(this.#folder ?? '', name), error)
      this.#context.error(at, message)
      return undefined
    }
  }

  #resolve(name: string): string {
    if (!this.#folder) throw refusal('local paths are relative to a files directory; name one with --files-dir')
    const folder = resolve(this.#folder)
    const path = join(folder, name)
    if (!isWithin(folder, path)) throw refusal(`${name} is outside the files directory; move it inside`)
    const real = realpathSync.native(path)
    if (isWithin(realpathSync.native(folder), real)) return real
    throw refusal(`${name} leads outside the files directory through a symbolic link; copy its target inside`)
  }

  #read(path: string): { bytes: Buffer; isExecutable: boolean } {
    // The flags hold even if a link or a pipe has taken the file's place since it was listed.
    const descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK)
    try {
      const { size, mode } = fstatSync(descriptor)
      this.#spend(size)
      const bytes = Buffer.allocUnsafe(size)
      for (let filled = 0; filled < size;) {
        const count = readSync(descriptor, bytes, filled, size - filled, filled)
        if (count === 0) throw refusal(`${path} shrank while it was being read; try again`)
        filled += count
      }
      return { bytes, isExecutable: (mode & 0o111) !== 0 }
    } finally {
      closeSync(descriptor)
    }
  }
}
