import { invalidImage } from '../limits.ts'

/** Bytes, or a count of zeros that nobody had to read. */
export type Piece = Uint8Array | number

export const lengthOf = (piece: Piece): number => (typeof piece === 'number' ? piece : piece.length)

/** Cuts a stream at the places its format asks for. Disposing of it ends the stream. */
export class PieceReader implements AsyncDisposable {
  readonly #source: AsyncIterator<Piece>
  readonly #ahead: Piece[] = []

  constructor(source: AsyncIterable<Piece>) {
    this.#source = source[Symbol.asyncIterator]()
  }

  async *upTo(length = Infinity): AsyncGenerator<Piece> {
    for (let left = length; left > 0;) {
      let piece = this.#ahead.shift()
      if (piece === undefined) {
        const next = await this.#source.next()
        if (next.done) return
        piece = next.value
      }
      if (lengthOf(piece) > left) {
        this.#ahead.unshift(typeof piece === 'number' ? piece - left : piece.subarray(left))
        piece = typeof piece === 'number' ? left : piece.subarray(0, left)
      }
      left -= lengthOf(piece)
      yield piece
    }
  }

  async *exactly(length: number): AsyncGenerator<Piece> {
    let left = length
    for await (const piece of this.upTo(length)) {
      left -= lengthOf(piece)
      yield piece
    }
    if (left > 0) throw invalidImage('it is cut short')
  }

  read(length: number): Promise<Buffer> {
    return collect(this.exactly(length))
  }

  /** Shorter at the end of the stream. */
  async peek(length: number): Promise<Buffer> {
    const bytes = await collect(this.upTo(length))
    this.#ahead.unshift(bytes)
    return bytes
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#source.return?.()
  }
}

export async function collect(pieces: AsyncIterable<Piece> | Piece[]): Promise<Buffer> {
  const parts: Uint8Array[] = []
  for await (const piece of pieces) parts.push(typeof piece === 'number' ? Buffer.alloc(piece) : piece)
  return Buffer.concat(parts)
}

export async function drain(items: AsyncIterable<unknown>): Promise<void> {
  for await (const _ of items);
}
