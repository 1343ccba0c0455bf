import { OperatorError } from '../../common/errors.ts'
import { readDecompressed } from '../decompress.ts'
import { parseStanza, relationNames, splitStanzas } from './control.ts'
import { missingError } from './deb.ts'
import type { BaseRecipe } from './recipe.ts'

/** A file on a mirror, as a signed list describes it. */
export interface ArchiveFile {
  path: string
  size: number
  sha256: string
}

export interface DebianPackage extends ArchiveFile {
  name: string
  version: string
  depends: string[]
}

/** The packages that one build reads, by what it reads them for. */
export interface Selection {
  kernel: DebianPackage
  loaders: DebianPackage[]
  programs: DebianPackage[]
  firmware: DebianPackage[]
}

const MAX_INDEX_BYTES = 512 * 2 ** 20
const MAX_FILE_BYTES = 2 ** 30
const LIBRARY = /^z?lib/

/** Undefined unless the path stays inside the mirror, and the size and digest are well formed. */
export function archiveFile(path = '', size = '', sha256 = ''): ArchiveFile | undefined {
  const isInside = /^[\w+~.:/-]+$/.test(path) && !path.split('/').some((segment) => /^\.*$/.test(segment))
  const isSized = /^\d+$/.test(size) && Number(size) <= MAX_FILE_BYTES
  return isInside && isSized && /^[0-9a-f]{64}$/.test(sha256) ? { path, size: Number(size), sha256 } : undefined
}

/** Packages files. There are 70,000 entries, so one is parsed only when it is asked for. */
export class PackageIndex {
  readonly #entries = new Map<string, string>()

  async add(path: string): Promise<void> {
    const decoder = new TextDecoder()
    let rest = ''
    let size = 0
    for await (const chunk of readDecompressed(path)) {
      size += chunk.length
      if (size > MAX_INDEX_BYTES)
        throw new OperatorError('too-large', `a package list is over ${MAX_INDEX_BYTES} bytes`)
      const entries = splitStanzas(rest + decoder.decode(chunk, { stream: true }))
      rest = entries.pop() ?? ''
      for (const entry of entries) this.#remember(entry)
    }
    this.#remember(rest)
  }

  /** Several versions of a package are listed from the oldest to the newest. */
  #remember(entry: string): void {
    const name = /^Package: (\S+)/m.exec(entry)?.[1]
    if (name) this.#entries.set(name, entry)
  }

  has(name: string): boolean {
    return this.#entries.has(name)
  }

  get(name: string): DebianPackage {
    const fields = parseStanza(this.#entries.get(name) ?? '')
    const file = archiveFile(fields.get('filename'), fields.get('size'), fields.get('sha256'))
    if (!file) throw missingError(`a usable package named ${name}`)
    const depends = [...relationNames(fields.get('pre-depends')), ...relationNames(fields.get('depends'))]
    return { name, version: fields.get('version') ?? '', depends, ...file }
  }
}

/** Those packages, and the libraries that they depend on. */
export function withLibraryPackages(index: PackageIndex, names: string[]): DebianPackage[] {
  const all = new Set(names)
  for (const name of all) {
    for (const other of index.get(name).depends) if (LIBRARY.test(other) && index.has(other)) all.add(other)
  }
  return [...all].map((name) => index.get(name))
}

export function selectPackages(index: PackageIndex, recipe: BaseRecipe): Selection {
  const get = (names: Iterable<string>): DebianPackage[] => [...new Set(names)].map((name) => index.get(name))
  const kernel = index.get(recipe.kernel).depends.find((name) => name.startsWith('linux-image-'))
  if (!kernel) throw missingError(`the kernel that ${recipe.kernel} stands for`)
  return {
    kernel: index.get(kernel),
    loaders: get(Object.values(recipe.loaders).map((part) => part.package)),
    programs: withLibraryPackages(
      index,
      recipe.programs.map((part) => part.package),
    ),
    firmware: get(recipe.firmware),
  }
}

export function allPackages({ kernel, loaders, programs, firmware }: Selection): DebianPackage[] {
  return [kernel, ...loaders, ...programs, ...firmware]
}
