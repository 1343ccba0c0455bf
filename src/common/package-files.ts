import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

let root: string | undefined

/** A path inside the installed package. Searched for, because this module's depth differs between src/ and dist/. */
export function packagePath(...segments: string[]): string {
  for (let folder = dirname(fileURLToPath(import.meta.url)); root === undefined; folder = dirname(folder)) {
    if (existsSync(join(folder, 'package.json')) || folder === dirname(folder)) root = folder
  }
  return join(root, ...segments)
}
