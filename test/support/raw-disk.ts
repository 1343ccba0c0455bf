import { createCipheriv, createHash } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { prepareSystem, systemFile } from '../../src/images/systems/prepare.ts'
import { tempDir } from './files.ts'

export const KIB = 1024
export const MIB = 1024 * KIB

/** Repeatable bytes that do not compress. */
export const noise = (length: number, seed = 0) =>
  createCipheriv('aes-128-ctr', Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(length))

/** A mostly empty disk with an MBR and one partition that reaches its end. */
export function mbrDisk(size = 4 * MIB, seed = 0) {
  const disk = Buffer.alloc(size)
  disk[450] = 0x83
  disk.writeUInt32LE(1, 454)
  disk.writeUInt32LE(Math.floor(size / 512) - 1, 458)
  disk.writeUInt16BE(0x55aa, 510)
  noise(100 * KIB, seed).copy(disk, Math.floor(size / 2) + 1000)
  return disk
}

/** Writes a disk as an installer would, holding `layout` and `data` to the protocol. */
export function install(layout: string, data: Buffer) {
  const [first = '', ...chunks] = layout.trimEnd().split('\nchunk ')
  const disk = Buffer.alloc(Number(/^size (\d+)$/.exec(first)![1]))
  let written = 0
  for (const text of chunks) {
    const [header = '', ...extents] = text.split('\nextent ')
    const [offset, length, digest] = header.split(' ')
    let chunk = data.subarray(Number(offset), Number(offset) + Number(length))
    expect(chunk.length).toBeLessThanOrEqual(32 * MIB)
    expect(createHash('sha256').update(chunk).digest('hex')).toBe(digest)
    for (const [at = NaN, count = NaN] of extents.map((extent) => extent.split(' ').map(Number))) {
      expect(at).toBeGreaterThanOrEqual(written)
      written = at + count
      expect([at % (64 * KIB), written === disk.length ? 0 : count % (64 * KIB)]).toEqual([0, 0])
      expect(chunk.copy(disk, at, 0, count)).toBe(count)
      chunk = chunk.subarray(count)
    }
    expect(chunk.length).toBe(0)
  }
  return disk
}

/** A folder of files with a cache in it. A relative `./name` is prepared from that folder. */
export async function systemCache(files: Record<string, string | Uint8Array> = {}) {
  const dir = await tempDir(files)
  const cacheDir = dir.join('cache')
  const progress: string[] = []
  const file = (id: string, name: string) => systemFile(cacheDir, id, name)
  return {
    ...dir,
    cacheDir,
    progress,
    file,
    prepare: (reference: string, { checksum, ...options }: Record<string, any> = {}) =>
      prepareSystem(
        { reference: reference.replace('./', `${dir.path}/`), checksum, architecture: 'amd64' },
        {
          cacheDir,
          readSecret: async () => undefined,
          signal: new AbortController().signal,
          onProgress: (message) => progress.push(message),
          ...options,
        },
      ),
    installed: async ({ id }: { id: string }) =>
      install(await readFile((await file(id, 'layout'))!, 'utf8'), await readFile((await file(id, 'data'))!)),
  }
}

/** Runs with no programs to be found. */
export async function withoutPrograms<T>(work: () => Promise<T>) {
  const { PATH } = process.env
  process.env.PATH = '/nonexistent'
  try {
    return await work()
  } finally {
    process.env.PATH = PATH
  }
}
