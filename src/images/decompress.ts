import { createReadStream } from 'node:fs'
import { type FileHandle, open } from 'node:fs/promises'
import { pipeline, type Transform } from 'node:stream'
import { setImmediate as nextTurn } from 'node:timers/promises'
import zlib from 'node:zlib'
import { invalidImage, LIMITS } from './limits.ts'

const ZSTD_MAGIC = 0xfd2fb528
const isSkippable = (magic: number): boolean => magic >>> 4 === 0x184d2a5
const CHUNK_BYTES = 256 * 2 ** 10
// Four bytes of zstd can stand for 128 KiB, and fzstd inflates all that it is given at once.
const SLICE_BYTES = 2048

const nativeZstd = Reflect.get(zlib, 'createZstdDecompress') as ((options: object) => Transform) | undefined

/** Padded with zeros past the end of the file. */
async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  return (await file.read(Buffer.alloc(length), 0, length, position)).buffer
}

/** Where the frame that begins at `start` ends (RFC 8878, 3.1.1). */
async function frameEnd(file: FileHandle, start: number, size: number): Promise<number> {
  const header = await readAt(file, start + 4, 18)
  const flags = header.readUInt8(0)
  const isSingleSegment = (flags & 0x20) !== 0
  const sizeAt = 1 + (isSingleSegment ? 0 : 1) + ([0, 1, 2, 4][flags & 3] ?? 0)
  const sizeBytes = [isSingleSegment ? 1 : 0, 2, 4, 8][flags >> 6] ?? 0
  const window = isSingleSegment
    ? header.subarray(sizeAt, sizeAt + sizeBytes).reduceRight((value, byte) => value * 256 + byte, 0)
    : 2 ** (10 + (header.readUInt8(1) >> 3)) * (1 + (header.readUInt8(1) & 7) / 8)
  if (window > LIMITS.zstdWindowBytes) {
    throw invalidImage(`its zstd window is over ${LIMITS.zstdWindowBytes / 2 ** 20} MiB`, 'compress it without --long')
  }
  for (let at = start + 4 + sizeAt + sizeBytes; at < size;) {
    const block = (await readAt(file, at, 3)).readUIntLE(0, 3)
    const isRun = ((block >> 1) & 3) === 1
    at += 3 + (isRun ? 1 : block >> 3)
    const end = at + (flags & 4)
    if (block & 1 && end <= size) return end
  }
  throw invalidImage('its zstd data is cut short')
}

async function* inflateInScript(input: AsyncIterable<Buffer>): AsyncGenerator<Uint8Array> {
  const { Decompress } = await import('fzstd')
  const output: Uint8Array[] = []
  const decoder = new Decompress((data) => output.push(data))
  for await (const chunk of input) {
    for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
      decoder.push(chunk.subarray(at, at + SLICE_BYTES))
      if (output.length === 0) continue
      yield* output.splice(0)
      // The server answers packets on this thread.
      await nextTurn()
    }
  }
  decoder.push(new Uint8Array(), true)
  yield* output
}

/** Frame by frame, because node:zlib stops after the first without a word, and zstd:chunked layers have many. */
async function* inflateZstd(path: string, file: FileHandle): AsyncGenerator<Uint8Array> {
  const { size } = await file.stat()
  for (let start = 0; start < size;) {
    const head = await readAt(file, start, 8)
    if (isSkippable(head.readUInt32LE(0))) {
      start += 8 + head.readUInt32LE(4)
      continue
    }
    if (head.readUInt32LE(0) !== ZSTD_MAGIC) throw invalidImage('its zstd data is followed by something else')
    const end = await frameEnd(file, start, size)
    const input = createReadStream(path, { start, end: end - 1, highWaterMark: CHUNK_BYTES })
    yield* nativeZstd ? pipeline(input, nativeZstd({ chunkSize: CHUNK_BYTES }), () => {}) : inflateInScript(input)
    start = end
  }
}

/** A file's content, inflated if it is gzip or zstd. Its first bytes decide, since media types are often wrong. */
export async function* readDecompressed(path: string): AsyncGenerator<Uint8Array> {
  const file = await open(path)
  try {
    const magic = (await readAt(file, 0, 4)).readUInt32LE(0)
    if (magic === ZSTD_MAGIC || isSkippable(magic)) return yield* inflateZstd(path, file)
    const input = createReadStream(path, { highWaterMark: CHUNK_BYTES })
    const isGzip = (magic & 0xffffff) === 0x088b1f
    yield* isGzip ? pipeline(input, zlib.createGunzip({ chunkSize: CHUNK_BYTES }), () => {}) : input
  } finally {
    await file.close()
  }
}
