import { readFile, stat, writeFile } from 'node:fs/promises'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { protobufFields } from '../../../src/cluster/backups/etcd-client.ts'
import { readBackup } from '../../../src/cluster/backups/file.ts'
import { generatePki, readPki } from '../../../src/cluster/pki.ts'
import { writeTestBackup } from '../../support/cluster-backup.ts'
import { tempDir } from '../../support/files.ts'

const secret = await generatePki('c')
const { files } = await readPki({ get: async () => secret } as any, { metadata: { name: 'c' } } as any)

test('a backup is private, and reads back with its keys', async () => {
  await using dir = await tempDir()
  const path = await writeTestBackup(dir.join('b.tar'), files)
  expect(await readBackup(path)).toMatchObject({ cluster: 'c', revision: 7, bytes: 8224, files })
  expect((await stat(path)).mode & 0o777).toBe(0o600)
})

test.each([
  ['a flipped bit', (tar: Buffer) => tar.fill(1, tar.length - 3000, tar.length - 2999), 'does not match its checksum'],
  ['a cut', (tar: Buffer) => tar.subarray(0, -3000), 'cut short'],
  ['gzip', (tar: Buffer) => gzipSync(tar), 'compressed'],
  ['nothing in it', () => Buffer.alloc(0), 'lacks its backup.json'],
  [
    'a later format',
    (tar: Buffer) => Buffer.from(tar.toString('latin1').replace('"format": 1', '"format": 2'), 'latin1'),
    'newer',
  ],
])('a backup with %s is refused', async (_, damage, cause) => {
  await using dir = await tempDir()
  const path = await writeTestBackup(dir.join('b.tar'), files)
  await writeFile(path, damage(await readFile(path)))
  await expect(readBackup(path)).rejects.toMatchObject({ code: 'bad-backup', message: expect.stringContaining(cause) })
})

test('any bytes are protobuf fields, or are refused', () => {
  expect(protobufFields(Buffer.from('10ac021a026869', 'hex'))).toEqual(
    new Map<number, unknown>([
      [2, 300],
      [3, Buffer.from('hi')],
    ]),
  )
  const outcomeOf = (bytes: Uint8Array) => {
    try {
      return protobufFields(Buffer.from(bytes)).size >= 0
    } catch (error: any) {
      return error.name === 'RangeError'
    }
  }
  fc.assert(fc.property(fc.uint8Array(), outcomeOf), { seed: 19, numRuns: 2000 })
})
