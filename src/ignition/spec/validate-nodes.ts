import { posix } from 'node:path'
import type { Path } from '../../common/yaml-documents.ts'
import type { Config, Link, Node } from '../config.ts'
import { type Checker, each, quote } from './checker.ts'
import { isAtLeast, SPECIAL_MODE_BITS } from './fields.ts'
import { checkResource } from './validate-resource.ts'

const OWNERS = ['user', 'group'] as const
const UNIT_FOLDER = '/etc/systemd/system'

export function clean(path: string): string {
  return posix.normalize(path).replace(/(?<=.)\/$/s, '')
}

export function checkPath(value: string | undefined, path: Path, check: Checker): void {
  if (!value) {
    check.error(path, `${path.at(-1) === 'path' ? 'a path' : 'a device'} is required`)
  } else if (!value.startsWith('/')) {
    check.error(path, `the path ${quote(value)} must be absolute`)
  } else if (value !== '/' && /\/\.{0,2}(?:\/|$)/.test(value)) {
    check.error(path, `the path ${quote(value)} is not in its simplest form; write ${quote(clean(value))}`)
  }
}

function checkMode(mode: number | undefined, path: Path, check: Checker): void {
  if (mode === undefined) return
  if (mode < 0 || mode > 0o7777) {
    check.error(path, `mode ${mode} is out of range; it runs from 0 to 07777 in octal, which is 4095 in decimal`)
  } else if (mode & SPECIAL_MODE_BITS && !isAtLeast(check.version, '3.6.0')) {
    const octal = `mode ${mode} is 0${mode.toString(8)} in octal`
    check.warn(path, `${octal}; its setuid, setgid and sticky bits are ignored before Ignition spec 3.6.0`)
  }
}

function checkLink(link: Link, directories: ReadonlySet<string>, path: Path, check: Checker): void {
  if (!link.target) {
    // Older specs let this through, and fail at boot unless another config gives the target.
    return check[isAtLeast(check.version, '3.3.0') ? 'error' : 'warn']([...path, 'target'], 'a link needs a target')
  }
  if (!link.hard) return
  const target = clean(link.target.startsWith('/') ? link.target : `${link.path}/${link.target}`)
  if (directories.has(target)) check.error(path, `a hard link cannot point at the directory ${quote(target)}`)
  for (const owner of OWNERS) {
    for (const field of ['id', 'name'] as const) {
      if (link[owner]?.[field] === undefined) continue
      check.warn([...path, owner, field], `a hard link shares its target's ${owner}, so this is ignored`)
    }
  }
}

/** Where Ignition writes units and drop-ins, each with the name of its unit. */
function unitFiles({ systemd }: Config): Map<string, string> {
  const files = new Map<string, string>()
  for (const { name, contents, dropins = [] } of systemd?.units ?? []) {
    if (contents) files.set(`${UNIT_FOLDER}/${name}`, name)
    for (const dropin of dropins) if (dropin.contents) files.set(`${UNIT_FOLDER}/${name}.d/${dropin.name}`, name)
  }
  return files
}

/** Files, directories and links. */
export function checkNodes(config: Config, check: Checker): void {
  const { files, directories, links } = config.storage ?? {}
  const units = unitFiles(config)
  const linkPaths = new Set(links?.map(({ path }) => path))
  const linkLengths = new Set(links?.map(({ path }) => path.length))
  const directoryPaths = new Set(directories?.map(({ path }) => path))

  function linkAbove(path: string): string | undefined {
    for (let slash = path.indexOf('/', 1); slash > 0; slash = path.indexOf('/', slash + 1)) {
      if (linkLengths.has(slash) && linkPaths.has(path.slice(0, slash))) return path.slice(0, slash)
    }
    return undefined
  }

  function checkNode(node: Node, at: Path): void {
    const path = [...at, 'path']
    checkPath(node.path, path, check)
    const link = linkAbove(node.path)
    if (link) check.error(path, `${quote(node.path)} runs through the link ${quote(link)}; use the path it leads to`)
    const unit = units.get(node.path)
    if (unit !== undefined) {
      check.error(path, `the path ${quote(node.path)} is also written by the systemd unit ${quote(unit)}; keep one`)
    }
    for (const owner of OWNERS) {
      if (node[owner]?.id !== undefined && node[owner].name) {
        check.error([...at, owner], `give the ${owner} an id or a name, not both`)
      }
    }
  }

  for (const [directory, at] of each(directories, 'storage', 'directories')) {
    checkNode(directory, at)
    checkMode(directory.mode, [...at, 'mode'], check)
  }
  for (const [file, at] of each(files, 'storage', 'files')) {
    checkNode(file, at)
    checkMode(file.mode, [...at, 'mode'], check)
    if (file.overwrite && file.contents?.source === undefined) {
      check.error([...at, 'overwrite'], 'overwrite needs contents to write; for an empty file, give empty contents')
    }
    checkResource(file.contents, [...at, 'contents'], check)
    for (const [part, path] of each(file.append, ...at, 'append')) checkResource(part, path, check)
  }
  for (const [link, at] of each(links, 'storage', 'links')) {
    checkNode(link, at)
    checkLink(link, directoryPaths, at, check)
  }
}
