import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { InputError } from '../../common/errors.ts'

/** The names in a machine image's folder that can be its disk. Checksums and signatures are not among them. */
export async function diskFileNames(root: string): Promise<string[]> {
  const names = (await readdir(root)).filter((name) => name.startsWith('disk.'))
  if (names.includes('disk.img.gz')) return ['disk.img.gz']
  return names.filter((name) => !/\.(?:sha\d+(?:sum)?|md5|sig|asc|json|ya?ml|txt|bmap)$/.test(name)).sort()
}

export async function diskFileIn(root: string): Promise<string> {
  const [name, ...others] = await diskFileNames(root)
  if (name && others.length === 0) return join(root, name)
  const fault = name ? `it holds several disks: ${JSON.stringify([name, ...others.slice(0, 5)])}` : 'it holds no disk'
  throw new InputError('invalid-image', fault, { hint: 'a machine image has disk.img.gz, or one other disk.* file' })
}
