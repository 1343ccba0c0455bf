import { createReadStream } from 'node:fs'
import { open } from 'node:fs/promises'
import { pipeline } from 'node:stream'
import { createGunzip } from 'node:zlib'
import { readAt } from './files.ts'
import { inflateXz } from './xz.ts'
import { inflateZstd, isZstd } from './zstd.ts'

const CHUNK_BYTES = 256 * 2 ** 10

/** By a file's first bytes, since names and media types are often wrong. */
export async function compressionOf(path: string): Promise<'gzip' | 'xz' | 'zstd' | undefined> {
  await using file = await open(path)
  const head = await readAt(file, 0, 6)
  if (isZstd(head.readUInt32LE(0))) return 'zstd'
  if (head.toString('hex') === 'fd377a585a00') return 'xz'
  return head.toString('hex', 0, 3) === '1f8b08' ? 'gzip' : undefined
}

/** A file's content, inflated if it is gzip, xz or zstd. Only reading to the end proves that it is whole. */
export async function* readDecompressed(path: string): AsyncGenerator<Uint8Array> {
  const compression = await compressionOf(path)
  if (compression === 'xz' || compression === 'zstd') {
    await using file = await open(path)
    yield* compression === 'xz' ? inflateXz(path, file) : inflateZstd(path, file)
    return
  }
  const input = createReadStream(path, { highWaterMark: CHUNK_BYTES })
  yield* compression ? pipeline(input, createGunzip({ chunkSize: CHUNK_BYTES }), () => {}) : input
}
