// Synchronous on purpose: for thousands of small files, a promise per call costs several times the call itself.
import { join, relative, sep } from 'node:path'
import { errorCode, InputError } from '../../common/errors.ts'
import { decode, unreadable } from '../../common/read-text.ts'
import {
  listUserFolder,
  readRegularFile,
  readUserLink,
  realUserPath,
  statUserFile,
  userPath,
} from '../../common/user-files.ts'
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
      const { kind } = statUserFile(path)
      if (kind === 'folder') throw refusal(`${name} is a folder; name a file, or use storage.trees`)
      if (kind !== 'file') throw refusal(`${name} is a pipe, socket or device; only regular files can be embedded`)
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
      const children = listUserFolder(root + folder)
        .map((child) => ({ child, order: Buffer.from(child.name) }))
        .sort((left, right) => left.order.compare(right.order))
      for (const { child } of children) {
        if (this.#isOverLimit) return
        const path = `${folder}/${child.name}`
        const shown = name.replace(/\/$/, '') + path
        this.#attempt(shown, at, () => {
          if (child.name.includes('\ufffd')) throw refusal(`the name of ${shown} is not UTF-8; rename it`)
          if (child.kind === 'file') return visit({ kind: 'file', path, ...this.#read(root + path) })
          this.#spend(0)
          if (child.kind === 'folder') return descend(root, path)
          if (child.kind === 'link') return visit({ kind: 'link', path, target: readUserLink(root + path) })
          throw refusal(`${shown} is a pipe, socket or device; a tree may hold only files, folders and symbolic links`)
        })
      }
    }
    this.#attempt(name, at, () => {
      const root = this.#resolve(name)
      if (statUserFile(root).kind !== 'folder')
        throw refusal(`${name} is not a folder; for one file, use storage.files`)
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
    const folder = userPath(this.#folder)
    const path = join(folder, name)
    if (!isWithin(folder, path)) throw refusal(`${name} is outside the files directory; move it inside`)
    const real = realUserPath(path)
    if (isWithin(realUserPath(folder), real)) return real
    throw refusal(`${name} leads outside the files directory through a symbolic link; copy its target inside`)
  }

  #read(path: string): { bytes: Buffer; isExecutable: boolean } {
    return readRegularFile(path, (size) => this.#spend(size))
  }
}
