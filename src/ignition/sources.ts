import { describeError, InputError } from '../common/errors.ts'
import { readText, sourceName, unreadable } from '../common/read-text.ts'
import { findUserFile, listUserFolder, statUserFile } from '../common/user-files.ts'
import type { Source } from './input.ts'

const MAX_FILE_BYTES = 64 * 2 ** 20
const MAX_TOTAL_CHARACTERS = 256 * 2 ** 20
const MAX_FILES = 10_000
const EXTENSIONS = ['.bu', '.butane', '.fcc', '.ign', '.json', '.yaml', '.yml']

export interface ReadOptions {
  /** In place of reading each file as text. */
  read?: (path: string, maxBytes: number) => Promise<string>
  /** Where Butane's `local` files and trees are. */
  filesDir?: string
  /** Told of each entry of a folder that is left out. */
  onSkip?: (path: string, reason: string) => void
}

export function byteOrder(first: string, second: string): number {
  return Buffer.compare(Buffer.from(first), Buffer.from(second))
}

/** Why a file of this name is not read when its folder is given; nothing if it is read. */
export function reasonToSkip(name: string): string | undefined {
  if (name.startsWith('.')) return 'it is hidden'
  if (/~$|^#.*#$|\.(?:bak|old|orig|rej|swp|tmp)$/i.test(name)) return 'it is a backup'
  const isConfig = EXTENSIONS.some((extension) => name.toLowerCase().endsWith(extension))
  return isConfig ? undefined : `its name ends in none of ${EXTENSIONS.join(' ')}`
}

/** Undefined for anything but a folder. */
function namesIn(path: string): string[] | undefined {
  try {
    return statUserFile(path).kind === 'folder' ? listUserFolder(path).map(({ name }) => name) : undefined
  } catch (error) {
    throw unreadable(path, error)
  }
}

/** The files that an input stands for. */
export async function filesAt(path: string, { onSkip }: ReadOptions = {}): Promise<string[]> {
  const names = path === '-' ? undefined : namesIn(path)
  if (!names) return [path]
  const files: string[] = []
  for (const name of names.sort(byteOrder)) {
    // Not `join`, which would resolve ".." without regard to symbolic links.
    const file = `${path.replace(/\/$/, '')}/${name}`
    const kind = findUserFile(file)?.kind ?? 'file'
    const reason =
      kind === 'file' ? reasonToSkip(name) : `it is ${kind === 'folder' ? 'a folder' : 'not a regular file'}`
    if (reason) onSkip?.(file, reason)
    else files.push(file)
  }
  if (files.length > 0) return files
  throw new InputError('unreadable-file', `the folder ${path} has no file that ends in ${EXTENSIONS.join(' ')}`)
}

/** One file, or `-`. As in butane, `filesDir` need not exist unless the config names something in it. */
export async function readSource(path: string, filesDir: string | undefined): Promise<Source> {
  return { name: sourceName(path), text: await readText(path, MAX_FILE_BYTES), filesDir }
}

/** Reads files, folders (one level, in byte order of names) and `-`. One InputError names all that cannot be read. */
export async function readSources(paths: string[], options: ReadOptions = {}): Promise<Source[]> {
  const { filesDir } = options
  if (paths.indexOf('-') !== paths.lastIndexOf('-')) {
    throw new InputError('bad-usage', 'standard input (-) can be read only once')
  }
  if (filesDir !== undefined && findUserFile(filesDir)?.kind !== 'folder') {
    throw new InputError('unreadable-file', `the files directory "${filesDir}" is not a folder that can be read`)
  }
  const failures: InputError[] = []
  const note = (error: unknown): undefined => {
    if (!(error instanceof InputError)) throw error
    failures.push(error)
  }
  const sources: Source[] = []
  let size = 0
  for (const path of paths) {
    for (const file of (await filesAt(path, options).catch(note)) ?? []) {
      const text = await (options.read ?? readText)(file, MAX_FILE_BYTES).catch(note)
      if (text !== undefined) sources.push({ name: sourceName(file), text, filesDir })
      size += text?.length ?? 0
      if (size > MAX_TOTAL_CHARACTERS || sources.length + failures.length > MAX_FILES) {
        throw new InputError('file-too-large', `${file}: the inputs exceed the limit of ${MAX_FILES} files or 256 MiB`)
      }
    }
  }
  if (failures.length > 1) throw new InputError('unreadable-file', failures.map(describeError).join('\n  '))
  if (failures[0]) throw failures[0]
  return sources
}
