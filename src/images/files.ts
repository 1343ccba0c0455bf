import { createHash } from 'node:crypto'
import { createReadStream } from 'node:fs'
import { type FileHandle, open, readdir, readFile, stat } from 'node:fs/promises'
import { errorCode, OperatorError } from '../common/errors.ts'

/** Turns "there is no such file" into undefined. */
export async function ifPresent<T>(attempt: Promise<T>): Promise<T | undefined> {
  try {
    return await attempt
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined
    throw error
  }
}

/** Empty if the folder is absent. */
export async function namesIn(folder: string): Promise<string[]> {
  return (await ifPresent(readdir(folder))) ?? []
}

/** Fails for anything but a regular file, since opening a pipe would block. */
export async function hasFile(path: string): Promise<boolean> {
  const found = await ifPresent(stat(path))
  if (found && !found.isFile()) throw new OperatorError('not-a-file', `${path} is not a regular file`)
  return found !== undefined
}

/** Undefined if it is absent. */
export async function readSmallFile(path: string, maxBytes: number): Promise<Buffer | undefined> {
  if (!(await hasFile(path))) return undefined
  if ((await stat(path)).size <= maxBytes) return readFile(path)
  throw new OperatorError('too-large', `${path} is over the limit of ${maxBytes} bytes`)
}

/** Flushes a file's content, or a folder's list of names, to the disk. */
export async function flush(path: string): Promise<void> {
  await using handle = await open(path, 'r')
  await handle.sync()
}

/** Padded with zeros past the end of the file. */
export async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  return (await file.read(Buffer.alloc(length), 0, length, position)).buffer
}

/** In hex. `onBytes` is told how much has been read, and may throw to end the reading. */
export async function hashFile(path: string, algorithm = 'sha256', onBytes?: (bytes: number) => void): Promise<string> {
  const hash = createHash(algorithm)
  const input = createReadStream(path, { highWaterMark: 2 ** 20 })
  for await (const chunk of input) {
    onBytes?.(input.bytesRead)
    hash.update(chunk as Buffer)
  }
  return hash.digest('hex')
}

export function sha256(content: Buffer | string): string {
  return createHash('sha256').update(content).digest('hex')
}
