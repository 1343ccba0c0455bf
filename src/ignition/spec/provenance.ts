import { isObject } from '../../common/json.ts'
import { type Path } from '../../common/yaml-documents.ts'
import type { Config } from '../config.ts'
import type { Place } from '../input.ts'
import { each } from './checker.ts'
import type { Fields } from './fields.ts'

export type EntryKind = 'file' | 'directory' | 'link' | 'unit' | 'drop-in' | 'user' | 'group'

/** What one input said about a list entry. */
export interface Statement {
  input: string
  /** The list that it stood in, such as `files`. */
  list: string
  entry: Fields
  place: Place
}

export interface Contribution extends Place {
  input: string
  /** `merged` is laid over what came before; `replaced` discards it, as a link does a file with its path. */
  action: 'supplied' | 'merged' | 'replaced'
  /** Fields, such as `contents.source`, to which an earlier input had given another value. */
  overrode: string[]
  /** Fields that were unset, and lists that got entries. */
  added: string[]
}

export interface Provenance {
  kind: EntryKind
  /** A path or a name; `unit/name` for a drop-in. */
  key: string
  /** In merge order. */
  contributions: Contribution[]
}

function* leaves(value: Fields, prefix = ''): Generator<[string, unknown]> {
  for (const [name, member] of Object.entries(value)) {
    if (isObject(member)) yield* leaves(member, `${prefix}${name}.`)
    else if (member !== undefined) yield [prefix + name, member]
  }
}

function contributions(statements: Statement[]): Contribution[] {
  const values = new Map<string, unknown>()
  return statements.map(({ input, list, entry, place }, index) => {
    const action = index === 0 ? 'supplied' : statements[index - 1]?.list === list ? 'merged' : 'replaced'
    if (action === 'replaced') values.clear()
    const overrode: string[] = []
    const added: string[] = []
    for (const [name, value] of leaves(entry)) {
      // The key only says which entry is meant, and compression is part of how the source is written.
      if (name === 'path' || name === 'name' || name === 'contents.compression') continue
      if (Array.isArray(value) ? value.length > 0 : !values.has(name)) added.push(name)
      else if (!Array.isArray(value) && values.get(name) !== value) overrode.push(name)
      values.set(name, value)
    }
    return { ...place, input, action, overrode: overrode.toSorted(), added: added.toSorted() }
  })
}

export function provenanceOf({ storage, systemd, passwd }: Config, history: (path: Path) => Statement[]): Provenance[] {
  const result: Provenance[] = []
  const add = (kind: EntryKind, key: string, path: Path): void => {
    result.push({ kind, key, contributions: contributions(history(path)) })
  }
  for (const [{ path }, at] of each(storage?.files, 'storage', 'files')) add('file', path, at)
  for (const [{ path }, at] of each(storage?.directories, 'storage', 'directories')) add('directory', path, at)
  for (const [{ path }, at] of each(storage?.links, 'storage', 'links')) add('link', path, at)
  for (const [unit, unitPath] of each(systemd?.units, 'systemd', 'units')) {
    add('unit', unit.name, unitPath)
    for (const [{ name }, at] of each(unit.dropins, ...unitPath, 'dropins')) add('drop-in', `${unit.name}/${name}`, at)
  }
  for (const [{ name }, at] of each(passwd?.users, 'passwd', 'users')) add('user', name, at)
  for (const [{ name }, at] of each(passwd?.groups, 'passwd', 'groups')) add('group', name, at)
  return result
}
