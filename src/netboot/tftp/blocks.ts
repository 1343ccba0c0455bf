import { DATA_HEADER_BYTES, writeDataHeader } from './packets.ts'
import type { Reader } from './readers.ts'

/** The most that one UDP send can hold. */
const CHUNK_BYTES = 65_507

/** Also the largest window, so that a window never spans more than the two chunks that are held. */
export function blocksPerChunk(blockSize: number): number {
  return Math.floor(CHUNK_BYTES / (DATA_HEADER_BYTES + blockSize))
}

interface Chunk {
  buffer: Buffer
  firstBlock: number
  lastBlock: number
  /** Where the packet of the last block ends. */
  end: number
}

/** A transfer's DATA packets, ready to send, in two reused chunks: one is read while the other is sent. */
export class Blocks {
  /** The number of the short block that ends the transfer, once reading has reached it. */
  finalBlock = Infinity
  readonly #read: Reader
  readonly #blockSize: number
  readonly #chunkBlocks: number
  readonly #chunks: Chunk[] = []
  #blocksRead = 0
  #bytesRead = 0
  #reading = false

  /** `expectedBytes` only keeps the buffers of a small file small. */
  constructor(read: Reader, blockSize: number, expectedBytes: number) {
    this.#read = read
    this.#blockSize = blockSize
    this.#chunkBlocks = Math.min(blocksPerChunk(blockSize), Math.floor(expectedBytes / blockSize) + 1)
  }

  /** From `block` towards `through`, as far as they lie together. Undefined if it is not read yet, or past the end. */
  packets(block: number, through: number): { bytes: Buffer; last: number } | undefined {
    const stride = DATA_HEADER_BYTES + this.#blockSize
    for (const { buffer, firstBlock, lastBlock, end } of this.#chunks) {
      if (block < firstBlock || block > lastBlock) continue
      const last = Math.min(through, lastBlock)
      return {
        bytes: buffer.subarray((block - firstBlock) * stride, Math.min((last + 1 - firstBlock) * stride, end)),
        last,
      }
    }
    return undefined
  }

  bytesThrough(block: number): number {
    return Math.min(block * this.#blockSize, this.#bytesRead)
  }

  /** Starts the next read if a chunk is free, now that blocks up to `acknowledged` will not be needed again. */
  readAhead(acknowledged: number): Promise<void> | undefined {
    if (this.#reading || this.finalBlock !== Infinity) return undefined
    const oldest = this.#chunks[0]
    if (oldest && oldest.lastBlock <= acknowledged) {
      this.#chunks.shift()
      return this.#fill(oldest.buffer)
    }
    if (this.#chunks.length === 2) return undefined
    return this.#fill(Buffer.allocUnsafe(this.#chunkBlocks * (DATA_HEADER_BYTES + this.#blockSize)))
  }

  async #fill(buffer: Buffer): Promise<void> {
    this.#reading = true
    const blockSize = this.#blockSize
    // The data lands at the end of the buffer; each block then moves down to sit behind its header.
    const dataStart = this.#chunkBlocks * DATA_HEADER_BYTES
    const length = await this.#read(buffer.subarray(dataStart))
    const isLast = dataStart + length < buffer.length
    const count = isLast ? Math.floor(length / blockSize) + 1 : this.#chunkBlocks
    const firstBlock = this.#blocksRead + 1
    for (let index = 0; index < count; index++) {
      const start = index * (DATA_HEADER_BYTES + blockSize)
      const source = dataStart + index * blockSize
      buffer.copyWithin(start + DATA_HEADER_BYTES, source, source + blockSize)
      writeDataHeader(buffer, start, firstBlock + index)
    }
    this.#blocksRead += count
    this.#bytesRead += length
    if (isLast) this.finalBlock = this.#blocksRead
    this.#chunks.push({ buffer, firstBlock, lastBlock: this.#blocksRead, end: length + count * DATA_HEADER_BYTES })
    this.#reading = false
  }
}
