import { spawn } from 'node:child_process'
import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { createInterface } from 'node:readline'
import { errorCode, InputError, OperatorError } from '../../common/errors.ts'
import { parseObject } from '../../common/json.ts'
import { invalidImage, LIMITS } from '../limits.ts'
import { drain, type Piece } from './pieces.ts'

const EXTERNAL_DATA_FILE = 4

export const isQcow2 = (head: Buffer): boolean => head.toString('latin1', 0, 4) === 'QFI\xfb'

/** Done before qemu-img sees the file: it would open whatever the header names, and copy that into the disk. */
export function checkQcow2Header(head: Buffer): void {
  if (head.length < 104) throw invalidImage('it is cut short')
  const flatten = 'make it stand alone with "qemu-img convert -O qcow2"'
  if (head.readBigUInt64BE(8) !== 0n) throw invalidImage('it is a qcow2 file with a backing file', flatten)
  if (head.readUInt32BE(4) > 2 && head.readUInt8(79) & EXTERNAL_DATA_FILE) {
    throw invalidImage('it is a qcow2 file with an external data file', flatten)
  }
  if (head.readUInt32BE(32) !== 0) throw invalidImage('it is an encrypted qcow2 file', flatten)
  if (head.readBigUInt64BE(24) > LIMITS.diskBytes) throw invalidImage(`it is over ${LIMITS.diskBytes / 2 ** 40} TiB`)
}

function failure(complaint: string, killedBy: string | null): OperatorError {
  const reason = killedBy ?? complaint.trim().split('\n')[0]?.split(': ').at(-1)
  if (killedBy || /No space left|quota|File too large|Permission denied|allocate memory|" lock/.test(complaint)) {
    const hint = 'check the free space in the cache, and that no virtual machine is using the file'
    return new OperatorError('qemu-img-failed', `qemu-img could not finish (${reason})`, { hint })
  }
  return invalidImage(`its qcow2 data is damaged or cut short (${reason})`)
}

/** Yields the lines that it prints. */
async function* qemuImg(args: string[], signal: AbortSignal, goodExits = [0]): AsyncGenerator<string> {
  const child = spawn('qemu-img', args, { signal, env: process.env, stdio: ['ignore', 'pipe', 'pipe'] })
  let complaint = ''
  let error: unknown
  child.on('error', (each) => (error = each))
  child.stderr.on('data', (text: Buffer) => (complaint = `${complaint}${text.toString()}`.slice(0, 8192)))
  const closed = new Promise((resolve) => child.once('close', resolve))
  try {
    yield* createInterface({ input: child.stdout })
    await closed
  } finally {
    child.kill()
  }
  signal.throwIfAborted()
  if (errorCode(error) === 'ENOENT') {
    throw new InputError('qemu-img-missing', 'it is a qcow2 file, and qemu-img is not installed', {
      hint: 'install qemu-utils (Debian, Ubuntu) or qemu-img (Fedora), or use a raw image',
    })
  }
  if (error) throw error
  if (!goodExits.includes(child.exitCode ?? -1)) throw failure(complaint, child.signalCode)
}

/** The ranges that hold data. qemu-img reads zeros past the end of a file without a word, so that is looked for. */
async function dataRanges(path: string, signal: AbortSignal): Promise<{ start: number; end: number }[]> {
  const { size } = await stat(path)
  const ranges: { start: number; end: number }[] = []
  for await (const line of qemuImg(['map', '-f', 'qcow2', '--output=json', path], signal)) {
    const entry = parseObject(/\{.*\}/.exec(line)?.[0] ?? '')
    if (!entry) throw new OperatorError('qemu-img-failed', 'qemu-img printed a map that cannot be read')
    if (entry.data !== true) continue
    const [start, length] = [Number(entry.start), Number(entry.length)]
    if (Number(entry.offset) + length > size) throw invalidImage('its qcow2 data is cut short')
    const last = ranges.at(-1)
    if (last?.end === start) last.end += length
    else ranges.push({ start, end: start + length })
  }
  return ranges
}

/** The disk in a qcow2 file that has passed `checkQcow2Header`. Both paths are absolute; `scratch` is written. */
export async function* diskInQcow2(path: string, scratch: string, signal: AbortSignal): AsyncGenerator<Piece> {
  // Exit 3 means leaked clusters, which only waste space.
  await drain(qemuImg(['check', '-f', 'qcow2', path], signal, [0, 3]))
  const ranges = await dataRanges(path, signal)
  await drain(qemuImg(['convert', '-f', 'qcow2', '-O', 'raw', path, scratch], signal))
  let position = 0
  for (const { start, end } of ranges) {
    yield start - position
    yield* createReadStream(scratch, { start, end: end - 1, highWaterMark: 2 ** 20 })
    position = end
  }
  yield (await stat(scratch)).size - position
}
