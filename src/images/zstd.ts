import { createReadStream } from 'node:fs'
import type { FileHandle } from 'node:fs/promises'
import { pipeline, type Transform } from 'node:stream'
import { setImmediate as nextTurn } from 'node:timers/promises'
import zlib from 'node:zlib'
import { inflateByProgram } from './decoder-program.ts'
import { readAt } from './files.ts'
import { invalidImage, LIMITS } from './limits.ts'

const ZSTD_MAGIC = 0xfd2fb528
const isSkippable = (magic: number): boolean => magic >>> 4 === 0x184d2a5
const CHUNK_BYTES = 256 * 2 ** 10
// Four bytes of zstd can stand for 128 KiB, and fzstd inflates all that it is given at once.
const SLICE_BYTES = 2048

const nativeZstd = Reflect.get(zlib, 'createZstdDecompress') as ((options: object) => Transform) | undefined

export const isZstd = (magic: number): boolean => magic === ZSTD_MAGIC || isSkippable(magic)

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

/** fzstd skips the checksum that may end a frame: the low half of the content's XXH64. */
async function* verified(content: AsyncIterable<Uint8Array>, checksum: Buffer): AsyncGenerator<Uint8Array> {
  const hash = (await (await import('xxhash-wasm')).default()).create64()
  for await (const chunk of content) {
    hash.update(chunk)
    yield chunk
  }
  if (Number(BigInt.asUintN(32, hash.digest())) !== checksum.readUInt32LE(0)) {
    throw invalidImage('its zstd data is damaged (wrong checksum)')
  }
}

async function findFrames(file: FileHandle): Promise<{ start: number; end: number; hasChecksum: boolean }[]> {
  const frames = []
  const { size } = await file.stat()
  for (let start = 0; start < size;) {
    const head = await readAt(file, start, 8)
    if (isSkippable(head.readUInt32LE(0))) {
      start += 8 + head.readUInt32LE(4)
      continue
    }
    if (head.readUInt32LE(0) !== ZSTD_MAGIC) throw invalidImage('its zstd data is followed by something else')
    const end = await frameEnd(file, start, size)
    frames.push({ start, end, hasChecksum: (head.readUInt8(4) & 4) !== 0 })
    start = end
  }
  return frames
}

/** Frame by frame, because node:zlib stops after the first without a word, and zstd:chunked layers have many. */
export async function* inflateZstd(path: string, file: FileHandle): AsyncGenerator<Uint8Array> {
  const frames = await findFrames(file)
  if (!nativeZstd && (yield* inflateByProgram('zstd', path))) return
  for (const { start, end, hasChecksum } of frames) {
    const checksum = hasChecksum && !nativeZstd && (await readAt(file, end - 4, 4))
    const input = createReadStream(path, { start, end: end - 1, highWaterMark: CHUNK_BYTES })
    if (nativeZstd) yield* pipeline(input, nativeZstd({ chunkSize: CHUNK_BYTES }), () => {})
    else yield* checksum ? verified(inflateInScript(input), checksum) : inflateInScript(input)
  }
}
