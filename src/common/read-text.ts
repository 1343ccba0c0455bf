import { createReadStream } from 'node:fs'
import { errorCode, errorMessage, InputError } from './errors.ts'
import { userChunks } from './user-files.ts'

const CAUSES: Record<string, string> = {
  EACCES: 'permission denied',
  EISDIR: 'it is a folder',
  ENOENT: 'there is no such file',
  ENOTDIR: 'there is no such file',
}

/** How messages name a path, where `-` is standard input. */
export function sourceName(path: string): string {
  return path === '-' ? '<stdin>' : path
}

export function unreadable(path: string, cause: unknown): InputError {
  const reason = CAUSES[errorCode(cause) ?? ''] ?? errorMessage(cause)
  const hint = cause instanceof InputError ? cause.hint : undefined
  return new InputError('unreadable-file', `cannot read ${sourceName(path)}: ${reason}`, { cause, hint })
}

// TextDecoder detects nothing, and the detecting packages misread short files and UTF-16 that has no BOM.
function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return 'utf-16le'
  return (first === 0xfe && second === 0xff) || first === 0 ? 'utf-16be' : 'utf-8'
}

export function decode(bytes: Uint8Array): string | undefined {
  try {
    return new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes)
  } catch {
    return undefined
  }
}

/** With Unix line endings. What is not Unicode is read as Latin-1, which is right only for its ASCII. */
export function decodeLines(bytes: Buffer): { text: string; isUnicode: boolean } {
  const unicode = decode(bytes)
  return { text: (unicode ?? bytes.toString('latin1')).replace(/\r\n?/g, '\n'), isUnicode: unicode !== undefined }
}

type Opener = (path: string) => AsyncIterable<Buffer> | Iterable<Buffer>

/** Reads a user's file, or standard input for `-`. */
export async function readBytes(path: string, maxBytes: number, open: Opener = userChunks): Promise<Buffer> {
  const chunks: Buffer[] = []
  let size = 0
  try {
    // Streamed, because a pipe or a device has no size to check beforehand.
    for await (const chunk of path === '-' ? (process.stdin as AsyncIterable<Buffer>) : open(path)) {
      size += chunk.length
      if (size > maxBytes) break
      chunks.push(chunk)
    }
  } catch (error) {
    throw unreadable(path, error)
  }
  if (size > maxBytes) {
    const limit = maxBytes % 2 ** 20 === 0 ? `${maxBytes / 2 ** 20} MiB` : `${maxBytes} bytes`
    throw new InputError('file-too-large', `${sourceName(path)} is larger than the limit of ${limit}`)
  }
  return Buffer.concat(chunks)
}

/** As editors save it: UTF-8 or UTF-16, any BOM, any line ending. `path` is for the error. */
export function textOf(bytes: Buffer, path: string): string {
  const { text, isUnicode } = decodeLines(bytes)
  if (!isUnicode || text.includes('\0')) {
    throw new InputError('not-text', `${sourceName(path)} is not UTF-8 or UTF-16 text`, { hint: 'save it as UTF-8' })
  }
  return text
}

export async function readText(path: string, maxBytes: number): Promise<string> {
  return textOf(await readBytes(path, maxBytes), path)
}

/** For a file of the host that this process runs on, also under `--host`. */
export async function readHostText(path: string, maxBytes: number): Promise<string> {
  return textOf(await readBytes(path, maxBytes, createReadStream), path)
}
