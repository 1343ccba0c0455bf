import { posix } from 'node:path'
import type { Path } from '../../common/yaml-documents.ts'
import type { Config, Directory, File, Link, Node } from '../config.ts'
import type { Context } from './context.ts'
import { embed } from './embed.ts'
import type { LocalFiles, TreeEntry } from './local-files.ts'
import type { Tree } from './schema.ts'

const LISTS = { directory: 'directories', file: 'files', link: 'links' } as const

/** Adds the trees' nodes to `storage`. A file or link that the user declared without contents gets the tree's. */
export function addTrees(
  storage: NonNullable<Config['storage']>,
  trees: Tree[],
  files: LocalFiles,
  context: Context,
): void {
  const known = new Map<string, { list: string; index: number; node: Node }>()
  for (const list of Object.values(LISTS)) {
    storage[list]?.forEach((node, index) => known.set(node.path, { list, index, node }))
  }

  function add(entry: TreeEntry, tree: Tree, at: Path): void {
    const { user, group, dirMode, fileMode } = tree
    const isCustomised = [dirMode, user?.id, user?.name, group?.id, group?.name].some((it) => it !== undefined)
    if (entry.kind === 'directory' && !isCustomised) return

    const path = posix.join(tree.path || '/', entry.path).replace(/(?<=.)\/$/, '')
    const list = LISTS[entry.kind]
    const earlier = known.get(path)
    const node: Directory & File & Link = earlier?.node ?? { path, ...(user && { user }), ...(group && { group }) }
    if (!earlier) {
      const nodes: Node[] = (storage[list] ??= [])
      const index = nodes.push(node) - 1
      known.set(path, { list, index, node })
      context.derive(['storage', list, index], at)
    } else if (earlier.list !== list || entry.kind === 'directory' || node.contents?.source || node.target) {
      const { position } = context.place(context.originOf(['storage', earlier.list, earlier.index]))
      return context.error(at, `the tree's ${entry.kind} ${path} is already defined at ${position}; remove one of them`)
    } else {
      const filled = entry.kind === 'file' ? ['contents', 'source'] : ['target']
      context.derive(['storage', list, earlier.index, ...filled], at)
    }

    if (entry.kind === 'directory') node.mode = dirMode ?? 0o755
    else if (entry.kind === 'link') node.target = entry.target
    else {
      node.contents = { ...node.contents, ...embed(entry.bytes, node.contents?.compression, context.dialect) }
      node.mode ??= fileMode ?? (entry.isExecutable ? 0o755 : 0o644)
    }
  }

  for (const [index, tree] of trees.entries()) {
    const at = ['storage', 'trees', index]
    if (!tree.local) context.error([...at, 'local'], 'is required; name a folder in the files directory')
    else if (tree.path && !tree.path.startsWith('/')) context.error([...at, 'path'], 'must be absolute')
    else files.walk(tree.local, [...at, 'local'], (entry) => add(entry, tree, at))
  }
}
