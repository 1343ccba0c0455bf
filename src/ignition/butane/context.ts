import { formatPath, type Path, type YamlDocument } from '../../common/yaml-documents.ts'
import type { Config } from '../config.ts'
import type { Diagnose, Input, Place } from '../input.ts'
import type { Dialect } from './dialects.ts'
import { snakeCase } from './schema.ts'

/** The place of a field, given by the keys and indexes in the document. */
export function writtenAt(document: YamlDocument, path: Path): Place {
  return { position: document.locate(path), path: formatPath(path) }
}

/** What every step of a translation needs. Its paths are those of the `ButaneConfig`, not of the document. */
export class Context {
  readonly name: string
  readonly dialect: Dialect
  readonly document: YamlDocument
  readonly diagnose: Diagnose
  /** For each list that had entries left out, such as a bare `-`, where the remaining ones were written. */
  readonly writtenIndexes = new Map<string, number[]>()
  readonly #origins = new Map<string, Path>()

  constructor(name: string, dialect: Dialect, document: YamlDocument, diagnose: Diagnose) {
    this.name = name
    this.dialect = dialect
    this.document = document
    this.diagnose = diagnose
  }

  place(path: Path): Place {
    const written: PropertyKey[] = []
    for (const step of path) {
      if (typeof step === 'number') written.push(this.writtenIndexes.get(written.join('.'))?.[step] ?? step)
      else written.push(snakeCase(String(step)))
    }
    return writtenAt(this.document, written)
  }

  error(path: Path, message: string): void {
    this.diagnose({ ...this.place(path), severity: 'error', message })
  }

  warn(path: Path, message: string): void {
    this.diagnose({ ...this.place(path), severity: 'warning', message })
  }

  /** Notes that a field of the user's own config, and all below it, came from sugar. */
  derive(path: Path, origin: Path): void {
    this.#origins.set(path.join('.'), origin)
  }

  /** The Butane field behind a field of the user's own config. */
  originOf(path: Path): Path {
    for (let length = path.length; length > 0; length--) {
      const origin = this.#origins.get(path.slice(0, length).join('.'))
      if (origin) return origin
    }
    return path
  }

  input(config: Omit<Config, 'ignition'>, originOf: (path: Path) => Path): Input {
    return {
      name: this.name,
      config: { ignition: { version: this.dialect.spec }, ...config },
      locate: (path) => this.place(originOf(path)),
    }
  }
}
