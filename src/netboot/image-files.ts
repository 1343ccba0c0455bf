import { readFile, realpath, stat } from 'node:fs/promises'
import { join, sep } from 'node:path'
import { errorCode } from '../common/errors.ts'
import { checkTemplateSize } from '../go-template/render.ts'

const TEMPLATE_SUFFIX = '.tmpl'
const ABSENT = new Set(['ENOENT', 'ENOTDIR', 'ELOOP', 'ENAMETOOLONG'])

export interface ImageFile {
  /** On this host, with no link left in it. */
  realPath: string
  /** Inside the image. */
  name: string
  isTemplate: boolean
}

/** In a storm hundreds ask for one file at once, and one search answers them all. */
const searches = new Map<string, Promise<ImageFile | undefined>>()

/** The template for `path`, else the file itself. `root` must be a real path. */
export function findImageFile(root: string, path: string): Promise<ImageFile | undefined> {
  const key = `${root}\0${path}`
  let found = searches.get(key)
  if (!found) searches.set(key, (found = search(root, path).finally(() => searches.delete(key))))
  return found
}

async function search(root: string, path: string): Promise<ImageFile | undefined> {
  if (path.endsWith(TEMPLATE_SUFFIX)) return undefined
  for (const name of [path + TEMPLATE_SUFFIX, path]) {
    const realPath = await regularFileInside(root, name)
    if (realPath) return { realPath, name, isTemplate: name !== path }
  }
  return undefined
}

/** Refuses an oversized one unread, so that a request for it costs no memory. */
export async function readTemplate({ name, realPath }: ImageFile): Promise<Buffer> {
  checkTemplateSize(name, (await stat(realPath)).size)
  return readFile(realPath)
}

async function regularFileInside(root: string, name: string): Promise<string | undefined> {
  try {
    const realPath = await realpath(join(root, name))
    // Opening a FIFO would hang, and a device is not part of any image.
    return realPath.startsWith(root + sep) && (await stat(realPath)).isFile() ? realPath : undefined
  } catch (error) {
    if (ABSENT.has(errorCode(error) ?? '')) return undefined
    throw error
  }
}
