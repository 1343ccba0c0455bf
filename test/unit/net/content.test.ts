import { fstatSync } from 'node:fs'
import { rename, writeFile } from 'node:fs/promises'
import { openContent } from '../../../src/net/content.ts'
import { tempDir } from '../../support/files.ts'

test('readers that share a file each keep it until they are done, and a later one gets its replacement', async () => {
  await using dir = await tempDir({ kernel: 'old' })
  const [first, second] = await Promise.all([openContent(dir.join('kernel')), openContent(dir.join('kernel'))])
  expect(second.fd).toBe(first.fd)
  await first[Symbol.asyncDispose]()
  await writeFile(dir.join('next'), 'newer')
  await rename(dir.join('next'), dir.join('kernel'))
  await using later = await openContent(dir.join('kernel'))
  expect(later.size).toBe(5)

  const bytes = Buffer.alloc(3)
  await second.read(bytes, 0)
  expect(bytes.toString()).toBe('old')
  await second[Symbol.asyncDispose]()
  expect(() => fstatSync(second.fd!)).toThrow('EBADF')
})
