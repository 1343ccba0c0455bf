import { homedir } from 'node:os'
import { join } from 'node:path'
import type { Architecture } from '../../src/api/machine-schema.ts'
import { ensureDefaultImage } from '../../src/images/build/default-image.ts'

const cacheDir = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'metalman-test', 'default-image')

/** The default netboot image of this checkout's templates, kept between runs. */
export function defaultImage(architecture: Architecture = 'amd64') {
  return ensureDefaultImage({ cacheDir, architecture, mirror: process.env.DEBIAN_MIRROR })
}

/** A folder for `--cache-dir` that holds that image. */
export async function defaultImageCache(architecture: Architecture = 'amd64') {
  await defaultImage(architecture)
  return cacheDir
}
