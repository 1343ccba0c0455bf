import { posix } from 'node:path'
import { missingError, readTreeFile, requireTreeFile, type Tree, treePath } from './deb.ts'
import { isElf, linkage } from './elf.ts'

/** The files at `paths`, with the libraries and the loader that they need. `triplet` is such as x86_64-linux-gnu. */
export function withLibraries(packages: Tree, paths: string[], triplet: string): Tree {
  const chosen: Tree = new Map(paths.map((path) => [treePath(path), requireTreeFile(packages, path)]))
  const addLibrary = (name: string, user: string): string => {
    const path = `usr/lib/${triplet}/${name}`
    const content = readTreeFile(packages, path)
    if (!content) throw missingError(`${name}, which /${user} needs`)
    chosen.set(path, content)
    return path
  }
  // The loop also visits what it adds.
  for (const [path, content] of chosen) {
    if (typeof content === 'string' || !isElf(content)) continue
    const { interpreter, libraries } = linkage(path, content)
    for (const name of libraries) addLibrary(name, path)
    if (interpreter) chosen.set(treePath(interpreter), `/${addLibrary(posix.basename(interpreter), path)}`)
  }
  return chosen
}
