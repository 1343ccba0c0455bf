// tar-stream cannot read sparse entries, which is how disks are put into archives.
import { invalidImage, LIMITS } from '../limits.ts'
import { hasBootSignature } from './partitions.ts'
import { drain, type Piece, PieceReader } from './pieces.ts'

const BLOCK = 512
const SMALLEST_DISK = 64 * 2 ** 10
const FILE_TYPES = new Set(['0', '\0', '7', 'S'])

interface Entry {
  /** What is left of it in the archive. */
  stored: number
  size: number
  /** Where its stored bytes go: offset, length, offset, length... */
  map: number[]
}

const damaged = (fault: string): Error => invalidImage(`its tar archive is damaged (${fault})`)
const padding = (size: number): number => (BLOCK - (size % BLOCK)) % BLOCK

/** Octal, or base 256 from 8 GiB on. */
function numberAt(block: Buffer, at: number, length = 12): number {
  const field = block.subarray(at, at + length)
  if (field[0] === 0x80) return field.subarray(1).reduce((value, byte) => value * 256 + byte, 0)
  return Number.parseInt(field.toString('latin1'), 8)
}

export function isTar(head: Buffer): boolean {
  const sum = head.subarray(0, BLOCK).reduce((total, byte, at) => total + (at >= 148 && at < 156 ? 32 : byte), 0)
  return head.toString('latin1', 257, 262) === 'ustar' && sum === numberAt(head, 148, 8)
}

function parsePax(body: Buffer): [string, string][] {
  const records: [string, string][] = []
  for (let at = 0; at < body.length;) {
    const length = Number.parseInt(body.toString('latin1', at, at + 12), 10)
    const [, key, value = ''] = /^\d+ ([^=]+)=(.*)\n$/s.exec(body.toString('latin1', at, at + (length || 0))) ?? []
    if (!key) throw damaged('bad extended header')
    records.push([key, value])
    at += length
  }
  return records
}

function checkMapLength(map: number[]): void {
  if (map.length > 2 * LIMITS.entries) throw invalidImage(`its tar archive has over ${LIMITS.entries} holes`)
}

/** GNU tar's own format: the map is in the header, and goes on in further blocks. */
async function readGnuMap(archive: PieceReader, header: Buffer): Promise<number[]> {
  const map: number[] = []
  for (let [block, start, end] = [header, 386, 482]; ; [block, start, end] = [await archive.read(BLOCK), 0, 504]) {
    for (let at = start; at < end && block[at] !== 0; at += 24) map.push(numberAt(block, at), numberAt(block, at + 12))
    checkMapLength(map)
    if (block[end] === 0) return map
  }
}

/** Sparse format 1.0: lines of numbers come before the content, and the first is the count of pairs. */
async function readInlineMap(archive: PieceReader, stored: number): Promise<Pick<Entry, 'map' | 'stored'>> {
  const numbers: number[] = []
  let [rest, left] = ['', stored]
  for (; numbers.length <= 2 * (numbers[0] ?? 0); left -= BLOCK) {
    if (left < BLOCK || rest.length > BLOCK) throw damaged('bad map of holes')
    const lines = `${rest}${(await archive.read(BLOCK)).toString('latin1')}`.split('\n')
    rest = lines.pop() ?? ''
    numbers.push(...lines.map(Number))
    checkMapLength(numbers)
  }
  return { map: numbers.slice(1), stored: left }
}

async function readEntry(archive: PieceReader, header: Buffer, pax: [string, string][]): Promise<Entry> {
  const fields = new Map(pax)
  const stored = Number(fields.get('size') ?? numberAt(header, 124))
  if (!Number.isSafeInteger(stored) || stored < 0) throw damaged('bad size')
  if (header.toString('latin1', 156, 157) === 'S') {
    return { stored, size: numberAt(header, 483), map: await readGnuMap(archive, header) }
  }
  const size = fields.get('GNU.sparse.realsize') ?? fields.get('GNU.sparse.size')
  if (size === undefined) return { stored, size: stored, map: [0, stored] }
  if (fields.has('GNU.sparse.major')) return { size: Number(size), ...(await readInlineMap(archive, stored)) }
  const listed = pax.filter(([key]) => /^GNU\.sparse\.(?:map|offset|numbytes)$/.test(key))
  return { stored, size: Number(size), map: listed.flatMap(([, value]) => value.split(',').map(Number)) }
}

async function* expand(archive: PieceReader, { stored, size, map }: Entry): AsyncGenerator<Piece> {
  let [position, used] = [0, 0]
  for (let at = 0; at < map.length; at += 2) {
    const [offset = NaN, length = NaN] = map.slice(at, at + 2)
    const fits = offset >= position && length >= 0 && offset + length <= size && used + length <= stored
    if (!fits || ![offset, length].every(Number.isSafeInteger)) throw damaged('bad map of holes')
    yield offset - position
    yield* archive.exactly(length)
    position = offset + length
    used += length
  }
  if (used !== stored || !Number.isSafeInteger(size) || size < position) throw damaged('bad map of holes')
  yield size - position
}

/** The one raw disk in an archive. Other files, such as a licence, are passed over. */
export async function* diskInTar(archive: PieceReader): AsyncGenerator<Piece> {
  let found = false
  let pax: [string, string][] = []
  for (let header; (header = await archive.read(BLOCK)).some((byte) => byte !== 0);) {
    if (!isTar(header)) throw damaged('bad header')
    const type = header.toString('latin1', 156, 157)
    const entry = await readEntry(archive, header, pax)
    if (type === 'x' && entry.stored > LIMITS.documentBytes) throw damaged('oversized extended header')
    pax = type === 'x' ? parsePax(await archive.read(entry.stored)) : []
    if (type !== 'x') {
      const content = new PieceReader(expand(archive, entry))
      if (FILE_TYPES.has(type) && entry.size >= SMALLEST_DISK && hasBootSignature(await content.peek(BLOCK))) {
        if (found) throw invalidImage('it is a tar archive of several disks', 'unpack it, and name one of them')
        found = true
        yield* content.upTo()
      } else await drain(content.upTo())
    }
    await archive.read(padding(entry.stored))
  }
  // The compressed stream's checksum comes last.
  await drain(archive.upTo())
  if (!found) throw invalidImage('it is a tar archive with no raw disk in it', 'use an image of a whole disk')
}
