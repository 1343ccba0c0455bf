// Reads files from an ext4 filesystem, as the kernel's "ext4 Data Structures and Algorithms" describes it.
// Only what cloud images use: extents, and names that can be found by reading a folder from end to end.

const [SUPERBLOCK, MAGIC, ROOT_INODE, EXTENT_MAGIC] = [1024, 0xef53, 2, 0xf30a]
const [IS_64_BIT, HAS_META_GROUPS, HAS_EXTENTS] = [0x80, 0x10, 0x80000]
/** A longer extent is one that was never written. */
const LONGEST_EXTENT = 32_768
const MAX_FILE_BYTES = 16 * 2 ** 20

export type ReadAt = (offset: number, length: number) => Promise<Buffer>

export class Ext4 {
  readonly #read: ReadAt
  readonly #superblock: Buffer
  readonly #blockBytes: number

  private constructor(read: ReadAt, superblock: Buffer) {
    this.#read = read
    this.#superblock = superblock
    this.#blockBytes = 1024 << superblock.readUInt32LE(0x18)
  }

  /** Undefined for any other filesystem. The methods throw a RangeError for what they cannot read. */
  static async open(read: ReadAt): Promise<Ext4 | undefined> {
    const superblock = await read(SUPERBLOCK, 1024)
    if (superblock.length < 1024 || superblock.readUInt16LE(0x38) !== MAGIC || superblock.readUInt32LE(0x18) > 6)
      return undefined
    return superblock.readUInt32LE(0x60) & HAS_META_GROUPS ? undefined : new Ext4(read, superblock)
  }

  /** Follows no links. Empty if there is no such folder. */
  async list(path: string): Promise<string[]> {
    const inode = await this.#find(path)
    return inode === undefined ? [] : [...(await this.#entries(inode)).keys()].filter((name) => !/^\.\.?$/.test(name))
  }

  async file(path: string): Promise<Buffer | undefined> {
    const inode = await this.#find(path)
    return inode === undefined ? undefined : this.#content(await this.#inode(inode))
  }

  async #find(path: string): Promise<number | undefined> {
    let inode: number | undefined = ROOT_INODE
    for (const name of path.split('/')) inode = inode === undefined ? undefined : (await this.#entries(inode)).get(name)
    return inode
  }

  async #inode(number: number): Promise<Buffer> {
    const [perGroup, bytes] = [this.#superblock.readUInt32LE(0x28), this.#superblock.readUInt16LE(0x58)]
    const descriptorBytes = this.#superblock.readUInt32LE(0x60) & IS_64_BIT ? this.#superblock.readUInt16LE(0xfe) : 32
    const descriptors = (this.#superblock.readUInt32LE(0x14) + 1) * this.#blockBytes
    const group = await this.#read(descriptors + Math.floor((number - 1) / perGroup) * descriptorBytes, descriptorBytes)
    const table = group.readUInt32LE(0x8) + (descriptorBytes > 32 ? group.readUInt32LE(0x28) * 2 ** 32 : 0)
    return this.#read(table * this.#blockBytes + ((number - 1) % perGroup) * bytes, 128)
  }

  async #content(inode: Buffer): Promise<Buffer> {
    const size = inode.readUInt32LE(0x4)
    if (size > MAX_FILE_BYTES || !(inode.readUInt32LE(0x20) & HAS_EXTENTS)) throw new RangeError('unreadable file')
    const content = Buffer.alloc(size)
    let nodesLeft = MAX_FILE_BYTES / this.#blockBytes
    const walk = async (node: Buffer): Promise<void> => {
      if (node.readUInt16LE(0) !== EXTENT_MAGIC) throw new RangeError('no extent tree')
      for (let at = 12; at <= 12 * node.readUInt16LE(2); at += 12) {
        if (--nodesLeft < 0) throw new RangeError('endless extent tree')
        if (node.readUInt16LE(6) > 0) {
          await walk(await this.#read(node.readUIntLE(at + 4, 6) * this.#blockBytes, this.#blockBytes))
          continue
        }
        const [offset, blocks] = [node.readUInt32LE(at) * this.#blockBytes, node.readUInt16LE(at + 4)]
        const start = (node.readUInt16LE(at + 6) * 2 ** 32 + node.readUInt32LE(at + 8)) * this.#blockBytes
        if (blocks > LONGEST_EXTENT || offset >= size) continue
        content.set(await this.#read(start, Math.min(blocks * this.#blockBytes, size - offset)), offset)
      }
    }
    await walk(inode.subarray(0x28, 0x28 + 60))
    return content
  }

  async #entries(number: number): Promise<Map<string, number>> {
    const [inode, entries] = [await this.#inode(number), new Map<string, number>()]
    const content = inode.readUInt16LE(0) >> 12 === 4 ? await this.#content(inode) : Buffer.alloc(0)
    for (let at = 0; at < content.length; at += content.readUInt16LE(at + 4) || this.#blockBytes) {
      const name = content.toString('utf8', at + 8, at + 8 + content.readUInt8(at + 6))
      if (content.readUInt32LE(at) !== 0) entries.set(name, content.readUInt32LE(at))
    }
    return entries
  }
}
