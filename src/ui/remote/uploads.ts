// Images and folders that a server must read later are copied to the jump host, and kept under their digest.
import { createHash } from 'node:crypto'
import { closeSync, createReadStream, existsSync, fsyncSync, mkdirSync, mkdtempSync, openSync } from 'node:fs'
import { renameSync, rmSync, utimesSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { type Caller, CHUNK_BYTES } from '../../common/caller.ts'
import { errorCode, errorMessage, InputError, OperatorError } from '../../common/errors.ts'
import { chunksFrom, listUserFolder, statUserFile } from '../../common/user-files.ts'
import { formatBytes } from '../../images/wording.ts'
import { stateDirOf, type StateFlags } from '../flags/common.ts'

const MAX_FILES = 10_000

export interface Content {
  /** From the folder that is uploaded, and empty for a single file. */
  path: string
  size: number
  isExecutable: boolean
  sha256: string
}

/** On the caller's host. Links are followed, since their targets would not come along. */
export async function contentsOf(root: string): Promise<Content[]> {
  const [contents, paths] = [[] as Content[], ['']]
  for (const path of paths) {
    const { kind, size, isExecutable } = statUserFile(root + path)
    if (kind === 'folder')
      paths.push(
        ...listUserFolder(root + path)
          .map(({ name }) => `${path}/${name}`)
          .sort(),
      )
    if (paths.length > MAX_FILES) {
      throw new InputError('too-many', `${root} holds more than ${MAX_FILES} files`, { hint: 'name a smaller folder' })
    }
    if (kind !== 'file') continue
    const hash = createHash('sha256')
    for await (const chunk of createReadStream(root + path, { highWaterMark: CHUNK_BYTES }))
      hash.update(chunk as Buffer)
    contents.push({ path, size, isExecutable, sha256: hash.digest('hex') })
  }
  return contents
}

function copy(remote: Caller, source: string, target: string, { sha256, isExecutable }: Content): void {
  mkdirSync(dirname(target), { recursive: true })
  const [file, hash] = [openSync(target, 'wx', isExecutable ? 0o700 : 0o600), createHash('sha256')]
  try {
    for (const chunk of chunksFrom(remote, remote.ask('open', source))) {
      hash.update(chunk)
      writeFileSync(file, chunk)
    }
    fsyncSync(file)
  } finally {
    closeSync(file)
  }
  if (hash.digest('hex') === sha256) return
  throw new OperatorError('digest-mismatch', `${source} changed while it was being uploaded`, { hint: 'try again' })
}

/** The copy keeps its name, from which its format may be told. It appears only once it is whole. */
export function upload(remote: Caller, path: string, folder: string): string | undefined {
  if (path.startsWith(`${folder}/`)) return undefined
  const contents = remote.ask<Content[] | undefined>('contents', path)
  if (!contents?.length) return undefined
  const name = basename(path)
  const home = join(
    folder,
    createHash('sha256')
      .update(JSON.stringify([name, contents]))
      .digest('hex'),
  )
  if (existsSync(home)) {
    // A prune spares what has just been asked for.
    utimesSync(home, new Date(), new Date())
    return join(home, name)
  }
  process.stderr.write(`uploading ${name} (${formatBytes(contents.reduce((sum, { size }) => sum + size, 0))})\n`)
  mkdirSync(folder, { recursive: true, mode: 0o700 })
  const draft = mkdtempSync(join(folder, 'partial-'))
  try {
    for (const content of contents) copy(remote, path + content.path, join(draft, name + content.path), content)
    renameSync(draft, home)
  } catch (cause) {
    if (cause instanceof OperatorError) throw cause
    // Another caller may have uploaded the same meanwhile.
    if (errorCode(cause) !== 'ENOTEMPTY') {
      throw new OperatorError('unwritable-file', `cannot upload ${path} to ${folder}: ${errorMessage(cause)}`, {
        cause,
      })
    }
  } finally {
    rmSync(draft, { recursive: true, force: true })
  }
  return join(home, name)
}

/** Not in the cache, which may be deleted: the server has no other copy of an upload. */
export function uploadsDirOf(flags: StateFlags): string {
  return join(stateDirOf(flags), 'uploads')
}
