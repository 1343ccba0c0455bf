import { realpath, stat } from 'node:fs/promises'
import { InputError } from '../common/errors.ts'
import { ifPresent } from './files.ts'
import { type NetbootMetadata, readMetadata } from './metadata.ts'

/** A `dir:` image is used where it lies. */
export async function openDirectoryImage(path: string): Promise<{ root: string; metadata: NetbootMetadata }> {
  const root = await ifPresent(realpath(path))
  if (!root || !(await stat(root)).isDirectory()) {
    throw new InputError('image-not-found', `there is no folder ${path}`, {
      hint: 'dir: names a folder that holds the boot files',
    })
  }
  return { root, metadata: await readMetadata(root) }
}
