import { posix } from 'node:path'
import type { Tree } from './deb.ts'

const MODES = { folder: 0o040755, link: 0o120777, program: 0o100755, data: 0o100644 }

function padding(length: number): Buffer {
  return Buffer.alloc(-length & 3)
}

function record(inode: number, name: string, mode: number, content: Buffer): Buffer[] {
  const path = Buffer.from(`${name}\0`)
  // Inode, mode, owner, group, links, time, size, four device numbers, the name's size, and an unused checksum.
  const fields = [inode, mode, 0, 0, 1, 0, content.length, 0, 0, 0, 0, path.length, 0]
  const header = Buffer.from(`070701${fields.map((field) => field.toString(16).padStart(8, '0')).join('')}`)
  return [header, path, padding(header.length + path.length), content, padding(content.length)]
}

/**
 * An archive in the "newc" format that Linux unpacks at boot. Equal trees give equal bytes, and all belongs to root.
 * Parent folders are added, as the kernel makes none by itself.
 */
export function packCpio(tree: Tree, { isProgram = false, folders = [] as string[] } = {}): Buffer {
  const paths = new Set<string>()
  for (const path of [...folders, ...tree.keys()]) {
    for (let each = path; each !== '.' && each !== '/'; each = posix.dirname(each)) paths.add(each)
  }
  const records = [...paths].sort().flatMap((path, index) => {
    const content = tree.get(path)
    if (content === undefined) return record(index + 1, path, MODES.folder, Buffer.alloc(0))
    if (typeof content === 'string') return record(index + 1, path, MODES.link, Buffer.from(content))
    return record(index + 1, path, isProgram ? MODES.program : MODES.data, content)
  })
  return Buffer.concat([...records, ...record(0, 'TRAILER!!!', 0, Buffer.alloc(0))])
}

/** Archives, plain or compressed, as one initrd. Linux looks for a plain one only at a multiple of four bytes. */
export function joinInitrd(sections: Buffer[]): Buffer {
  return Buffer.concat(sections.flatMap((section) => [section, padding(section.length)]))
}
