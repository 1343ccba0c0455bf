import { createHash } from 'node:crypto'
import { writeFile } from 'node:fs/promises'
import { writeBackup } from '../../src/cluster/backups/file.ts'

/** Has bbolt's magic number and etcd's checksum, and nothing else of a database. */
export function snapshotOf(text: string) {
  const pages = Buffer.alloc(8192, text)
  pages.writeUInt32LE(0xed0cdaed, 16)
  return Buffer.concat([pages, createHash('sha256').update(pages).digest()])
}

export async function writeTestBackup(path: string, files: Record<string, string>, facts = {}) {
  await writeFile(`${path}.db`, snapshotOf(path))
  const usual = { cluster: 'c', takenAt: '2026-12-01T00:00:00.000Z', version: 'v1.34.3', member: 'a', revision: 7 }
  await writeBackup(path, `${path}.db`, { ...usual, files, ...facts })
  return path
}
