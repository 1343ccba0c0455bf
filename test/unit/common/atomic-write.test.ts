import { chmod, open, readdir, readFile, readlink, stat, symlink } from 'node:fs/promises'
import { writeAtomically } from '../../../src/common/atomic-write.ts'
import { tempDir } from '../../support/files.ts'

test('a file is replaced whole and made private, while a reader keeps the old contents', async () => {
  await using folder = await tempDir({ out: 'old' })
  await chmod(folder.join('out'), 0o644)
  const reader = await open(folder.join('out'))
  await writeAtomically(folder.join('out'), 'new')
  expect(await reader.readFile('utf8').finally(() => reader.close())).toBe('old')
  expect(await readFile(folder.join('out'), 'utf8')).toBe('new')
  expect((await stat(folder.join('out'))).mode & 0o777).toBe(0o600)
  expect(await readdir(folder.path)).toEqual(['out'])
})

test('a symbolic link stays, and its target is written even if it is new', async () => {
  await using folder = await tempDir({ 'real/other': '' })
  await symlink('real/out', folder.join('link'))
  await writeAtomically(folder.join('link'), 'new')
  expect(await readlink(folder.join('link'))).toBe('real/out')
  expect(await readFile(folder.join('real/out'), 'utf8')).toBe('new')
})

test('a file that is named by an open descriptor is added to, not replaced', async () => {
  await using folder = await tempDir({ log: 'old ' })
  const log = await open(folder.join('log'), 'a')
  await writeAtomically(`/dev/fd/${log.fd}`, 'new').finally(() => log.close())
  expect(await readFile(folder.join('log'), 'utf8')).toBe('old new')
})

test.each([
  ['missing/out', 'its folder does not exist'],
  ['sub', 'it is a folder'],
  ['new/', 'it is a folder'],
  ['loop', 'its symbolic links form a loop'],
])('writing %s is refused, and leaves nothing behind', async (name, reason) => {
  await using folder = await tempDir({ 'sub/file': '' })
  await symlink('loop', folder.join('loop'))
  await expect(writeAtomically(folder.join(name), 'new')).rejects.toThrow(
    `cannot write ${folder.join(name)}: ${reason}`,
  )
  expect((await readdir(folder.path)).sort()).toEqual(['loop', 'sub'])
})
