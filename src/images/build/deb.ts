import { createReadStream, createWriteStream } from 'node:fs'
import { open, rm } from 'node:fs/promises'
import { posix } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { extract } from 'tar-stream'
import { errorMessage, OperatorError } from '../../common/errors.ts'
import { readDecompressed } from '../decompress.ts'
import { readAt } from '../files.ts'
import { checkSize } from '../tar-size.ts'

/** Files by path, without a leading slash. A string is a symbolic link's target. */
export type Tree = Map<string, Buffer | string>

const AR_MAGIC = '!<arch>\n'
const AR_HEADER_BYTES = 60
const MAX_LINKS = 16
const MAX_KEPT_BYTES = 2 ** 30

/** A package is an ar archive, whose member data.tar.* holds the files. */
async function findData(path: string): Promise<{ start: number; end: number }> {
  await using file = await open(path)
  const { size } = await file.stat()
  const textAt = async (position: number, length: number): Promise<string> =>
    (await readAt(file, position, length)).toString('latin1')
  if ((await textAt(0, AR_MAGIC.length)) !== AR_MAGIC) throw new Error('it is not an ar archive')
  for (let at = AR_MAGIC.length; ;) {
    const header = await textAt(at, AR_HEADER_BYTES)
    const length = Number(/^\d+(?= *`\n$)/.exec(header.slice(48))?.[0])
    const start = at + AR_HEADER_BYTES
    if (!(length > 0 && start + length <= size)) throw new Error('it is cut short')
    if (header.startsWith('data.tar')) return { start, end: start + length - 1 }
    at = start + length + (length % 2)
  }
}

/** Top-level bin, sbin and lib are links into usr, and packages use either spelling. */
export function treePath(path: string): string {
  return posix
    .join('/', path)
    .replace(/^\/(?=(?:s?bin|lib|lib64)\/)/, '/usr/')
    .slice(1)
}

export interface DebReading {
  /** For errors. */
  name: string
  /** A path that may be written to. */
  scratch: string
  wanted(path: string): boolean
  signal?: AbortSignal
}

/** Reads a package's wanted files into memory, so that no name in it can reach the host's file system. */
export async function readDeb(path: string, reading: DebReading): Promise<Tree> {
  const { name, scratch, signal } = reading
  const tree: Tree = new Map()
  const entries = extract()
  const collect = async (): Promise<void> => {
    let kept = 0
    for await (const entry of entries) {
      checkSize(entry.header)
      const { type, size, linkname } = entry.header
      const file = treePath(entry.header.name)
      const isWanted = reading.wanted(file)
      if (isWanted && type === 'file') {
        if ((kept += size) > MAX_KEPT_BYTES) throw new Error(`it holds over ${MAX_KEPT_BYTES} bytes`)
        tree.set(file, await buffer(entry))
        continue
      }
      if (isWanted && linkname) tree.set(file, type === 'link' ? `/${treePath(linkname)}` : linkname)
      entry.resume()
    }
  }
  try {
    await pipeline(createReadStream(path, await findData(path)), createWriteStream(scratch), { signal })
    await Promise.all([pipeline(readDecompressed(scratch), entries, { signal }), collect()])
    return tree
  } catch (cause) {
    signal?.throwIfAborted()
    throw new OperatorError('bad-package', `cannot unpack the package ${name}: ${errorMessage(cause)}`, { cause })
  } finally {
    await rm(scratch, { force: true })
  }
}

/** A file's content, through symbolic links. */
export function readTreeFile(tree: Tree, path: string): Buffer | undefined {
  let at = treePath(path)
  for (let hops = 0; hops < MAX_LINKS; hops++) {
    const found = tree.get(at)
    if (typeof found !== 'string') return found
    at = treePath(posix.resolve('/', posix.dirname(at), found))
  }
  return undefined
}

/** For a package that is not laid out as this version expects. */
export function missingError(what: string): OperatorError {
  return new OperatorError('unexpected-package', `Debian's packages do not hold ${what}`, {
    hint: 'run "metalman image build --refresh"; if that fails too, a newer metalman is needed',
  })
}

export function requireTreeFile(tree: Tree, path: string): Buffer {
  const content = readTreeFile(tree, path)
  if (!content) throw missingError(path)
  return content
}
