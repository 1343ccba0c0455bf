import { createWriteStream } from 'node:fs'
import { link, mkdir, symlink } from 'node:fs/promises'
import { join, posix } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { extract, type Header } from 'tar-stream'
import { errorMessage, OperatorError } from '../common/errors.ts'
import { isObject } from '../common/json.ts'
import { readDecompressed } from './decompress.ts'
import { flush } from './files.ts'
import { type Content, type Folder, LayerTree, quote } from './layer-tree.ts'
import { invalidImage, LIMITS } from './limits.ts'
import { checkSize } from './tar-size.ts'

const SUBTREE = 'disk'
const MAX_WARNINGS = 20

export interface UnpackOptions {
  signal?: AbortSignal
  /** Bytes decompressed so far. */
  onBytes?(total: number): void
}

/** Says where an entry's bytes are to be kept, if at all. */
type Visit = (header: Header, entry: number) => string | undefined

function isSparse(header: Header): boolean {
  const pax: unknown = Reflect.get(header, 'pax')
  return isObject(pax) && Object.keys(pax).some((key) => key.startsWith('GNU.sparse.'))
}

class Unpacker {
  readonly #tree = new LayerTree()
  readonly #layers: string[]
  readonly #scratch: string
  readonly #options: UnpackOptions
  readonly #stored = new Set<string>()
  readonly #files: { content: Content; path: string }[] = []
  readonly #folders: string[] = []
  readonly warnings: string[] = []
  #bytes = 0

  constructor(layers: string[], scratch: string, options: UnpackOptions) {
    this.#layers = layers
    this.#scratch = scratch
    this.#options = options
  }

  async run(destination: string): Promise<void> {
    for (const layer of this.#layers.keys()) {
      await this.#scan(layer, (header, entry) => this.#apply(header, { layer, entry }))
    }
    const top = this.#tree.resolve([SUBTREE])
    if (top?.node.kind !== 'folder') {
      throw invalidImage(`it has no /${SUBTREE} folder`, `build it with its files under /${SUBTREE}`)
    }
    await this.#lay(top.node, top.path, top.path, destination)
    await this.#storeMissing()
    for (const { content, path } of this.#files) {
      this.#options.signal?.throwIfAborted()
      await link(this.#pathOf(content), path)
      await flush(path)
    }
    for (const folder of this.#folders) await flush(folder)
  }

  #pathOf({ layer, entry }: Content): string {
    return join(this.#scratch, `${layer}-${entry}`)
  }

  #apply(header: Header, content: Content): string | undefined {
    const { name, type } = header
    const target = header.linkname ?? ''
    // Read as a plain file, a sparse one would come out wrong without a word.
    if (!type || isSparse(header)) {
      throw invalidImage(`${quote(name)} is a sparse file or of an unknown kind`, 'build the layer without --sparse')
    }
    if (type === 'link') this.#tree.addHardLink(name, content.layer, target)
    else if (type === 'directory') this.#tree.add(name, content.layer, { kind: 'folder' })
    else if (type === 'symlink') this.#tree.add(name, content.layer, { kind: 'link', target })
    else if (type !== 'file' && type !== 'contiguous-file') this.#tree.add(name, content.layer, { kind: 'special' })
    else if (this.#tree.add(name, content.layer, { kind: 'file', content })?.[0] === SUBTREE)
      return this.#pathOf(content)
    return undefined
  }

  /** A hard link in the subtree may share its bytes with an entry outside, which the first pass went past. */
  async #storeMissing(): Promise<void> {
    const missing = this.#files.map(({ content }) => content).filter((each) => !this.#stored.has(this.#pathOf(each)))
    const paths = new Set(missing.map((content) => this.#pathOf(content)))
    this.#bytes = 0
    for (const layer of new Set(missing.map((content) => content.layer))) {
      await this.#scan(layer, (_, entry) => {
        const path = this.#pathOf({ layer, entry })
        return paths.has(path) ? path : undefined
      })
    }
  }

  async #lay(folder: Folder, path: string[], top: string[], destination: string): Promise<void> {
    await mkdir(destination)
    this.#folders.push(destination)
    for (const [name, node] of folder.children) {
      const [here, onDisk] = [[...path, name], join(destination, name)]
      if (node.kind === 'folder') await this.#lay(node, here, top, onDisk)
      else if (node.kind === 'file') this.#files.push({ content: node.content, path: onDisk })
      else if (node.kind === 'special') this.#leaveOut(here, 'a device or a pipe')
      else {
        // Rewritten to lead straight to its final target, so that it means the same outside the image.
        const target = this.#tree.resolve(here)
        if (target && target.node.kind !== 'special' && top.every((segment, i) => target.path[i] === segment)) {
          await symlink(posix.relative(`/${path.join('/')}`, `/${target.path.join('/')}`) || '.', onDisk)
        } else this.#leaveOut(here, `a link to ${quote(node.target)}, which is not in /${SUBTREE}`)
      }
    }
  }

  #leaveOut(path: string[], what: string): void {
    if (this.warnings.length < MAX_WARNINGS) this.warnings.push(`left out ${quote(`/${path.join('/')}`)}: ${what}`)
  }

  async *#counted(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      this.#options.signal?.throwIfAborted()
      this.#bytes += chunk.length
      if (this.#bytes > LIMITS.imageBytes) throw invalidImage(`it inflates to over ${LIMITS.imageBytes / 2 ** 30} GiB`)
      this.#options.onBytes?.(this.#bytes)
      yield chunk
    }
  }

  async #scan(layer: number, visit: Visit): Promise<void> {
    const archive = extract()
    const feeding = pipeline(this.#counted(readDecompressed(this.#layers[layer] ?? '')), archive)
    const settled = feeding.catch(() => {})
    try {
      let index = 0
      for await (const entry of archive) {
        checkSize(entry.header)
        const path = visit(entry.header, index++)
        if (path === undefined) {
          entry.on('error', () => {}).resume()
          continue
        }
        await pipeline(entry as AsyncIterable<Uint8Array>, createWriteStream(path, { flags: 'wx', mode: 0o644 }))
        this.#stored.add(path)
      }
      await feeding
    } catch (error) {
      archive.destroy()
      await settled
      this.#options.signal?.throwIfAborted()
      if (error instanceof OperatorError || (isObject(error) && 'syscall' in error)) throw error
      throw invalidImage(`layer ${layer + 1} is not a readable tar archive (${errorMessage(error)})`)
    }
  }
}

/**
 * Stacks the layer files, lowest first, and makes the new folder `destination` durably hold their /disk.
 * `scratch` is an empty folder on the same file system, for the caller to remove. Resolves with what was left out.
 */
export async function unpackLayers(
  layers: string[],
  { scratch, destination }: { scratch: string; destination: string },
  options: UnpackOptions = {},
): Promise<string[]> {
  const unpacker = new Unpacker(layers, scratch, options)
  await unpacker.run(destination)
  return unpacker.warnings
}
