// An image's file system, put together in memory. No name from a layer touches the disk until the tree is final,
// so no order of links and entries can make a write land elsewhere.
import { invalidImage, LIMITS } from './limits.ts'

/** The tar entry that holds a file's bytes; hard links share one. */
export interface Content {
  layer: number
  entry: number
}

/** `layer` is the last one to have written at or below the node. */
export type Node = Folder | ({ layer: number } & Leaf)
type Leaf = { kind: 'file'; content: Content } | { kind: 'link'; target: string } | { kind: 'special' }
export interface Folder {
  kind: 'folder'
  layer: number
  children: Map<string, Node>
}

interface Place {
  /** Free of links. */
  path: string[]
  node: Node
}

const WHITEOUT = '.wh.'
const OPAQUE = '.wh..wh..opq'
const MAX_LINK_HOPS = 40

export function quote(name: string): string {
  return JSON.stringify(name.slice(0, 200))
}

function segmentsOf(name: string): string[] {
  if (Buffer.byteLength(name) > LIMITS.pathBytes) {
    throw invalidImage(`the path ${quote(name)} is over ${LIMITS.pathBytes} bytes long`)
  }
  return name.split('/').filter((segment) => segment !== '' && segment !== '.')
}

function entryPath(name: string): string[] {
  const segments = segmentsOf(name)
  if (segments.includes('..')) throw invalidImage(`the path ${quote(name)} holds "..", which could leave the image`)
  return segments
}

/** Whiteouts hide what lower layers made, and never what their own layer brings. */
function hideLower(folder: Folder, names: Iterable<string>, layer: number): void {
  for (const name of names) {
    const node = folder.children.get(name)
    if (node && node.layer < layer) folder.children.delete(name)
    else if (node?.kind === 'folder') hideLower(node, node.children.keys(), layer)
  }
}

export class LayerTree {
  readonly #root: Folder = { kind: 'folder', layer: 0, children: new Map() }
  #count = 0

  /** Applies one tar entry, and returns the path where it landed unless it was a whiteout. */
  add(name: string, layer: number, item: Leaf | { kind: 'folder' }): string[] | undefined {
    this.#countEntry()
    const segments = entryPath(name)
    const last = segments.pop()
    // The folders .wh..wh.* are AUFS's own bookkeeping.
    if (last === undefined || segments.some((segment) => segment.startsWith(WHITEOUT))) return undefined
    const { node: parent, path = [] } = this.resolve(segments, layer) ?? {}
    if (parent?.kind !== 'folder') throw invalidImage(`${quote(name)} lies under something that is not a folder`)
    if (last.startsWith(WHITEOUT)) {
      hideLower(parent, last === OPAQUE ? parent.children.keys() : [last.slice(WHITEOUT.length)], layer)
      return undefined
    }
    const existing = parent.children.get(last)
    const children = existing?.kind === 'folder' ? existing.children : new Map<string, Node>()
    this.#put(parent, [...path, last], item.kind === 'folder' ? { ...item, layer, children } : { ...item, layer })
    return [...path, last]
  }

  addHardLink(name: string, layer: number, target: string): void {
    const segments = entryPath(target)
    const parent = this.resolve(segments.slice(0, -1))?.node
    const node = parent?.kind === 'folder' ? parent.children.get(segments.at(-1) ?? '') : undefined
    if (!node || node.kind === 'folder') {
      throw invalidImage(`${quote(name)} is a hard link to ${quote(target)}, which is not a file in the image`)
    }
    this.add(name, layer, node)
  }

  /**
   * Follows links as a process confined to the image would.
   * With `layer`, the walk is on behalf of an entry of that layer, and makes the folders that are missing.
   */
  resolve(segments: string[], layer?: number): Place | undefined {
    const pending = segments.toReversed()
    const path: string[] = []
    const trail: Node[] = []
    let hops = 0
    for (let name = pending.pop(); name !== undefined; name = pending.pop()) {
      const folder = trail.at(-1) ?? this.#root
      if (folder.kind !== 'folder') return undefined
      if (name === '..') {
        trail.pop()
        path.pop()
        continue
      }
      let node = folder.children.get(name)
      if (!node) {
        if (layer === undefined) return undefined
        this.#countEntry()
        node = { kind: 'folder', layer, children: new Map() }
        this.#put(folder, [...path, name], node)
      }
      if (node.kind === 'link') {
        if (++hops > MAX_LINK_HOPS) return undefined
        if (node.target.startsWith('/')) trail.length = path.length = 0
        pending.push(...segmentsOf(node.target).reverse())
        continue
      }
      node.layer = layer ?? node.layer
      trail.push(node)
      path.push(name)
    }
    return { path, node: trail.at(-1) ?? this.#root }
  }

  #put(parent: Folder, path: string[], node: Node): void {
    const name = segmentsOf(path.join('/')).at(-1) ?? ''
    if (name.includes('\0') || Buffer.byteLength(name) > LIMITS.nameBytes) {
      throw invalidImage(`the file name ${quote(name)} holds a NUL or is over ${LIMITS.nameBytes} bytes long`)
    }
    parent.children.set(name, node)
  }

  #countEntry(): void {
    if (++this.#count > LIMITS.entries) throw invalidImage(`it has more than ${LIMITS.entries} entries`)
  }
}
