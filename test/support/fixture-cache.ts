import { createHash } from 'node:crypto'
import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'

/** The folder that `build` fills, kept between runs until `recipe` changes. It appears whole or not at all. */
export async function cachedFixture(name: string, recipe: string[], build: (folder: string) => Promise<void>) {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'metalman-test')
  const key = createHash('sha256').update(JSON.stringify(recipe)).digest('hex').slice(0, 16)
  const folder = join(cache, `${name}-${key}`)
  if (existsSync(folder)) return folder

  await mkdir(cache, { recursive: true })
  const partial = await mkdtemp(`${folder}.partial-`)
  try {
    await build(partial)
    await rename(partial, folder).catch((error) => {
      // Another run may have finished the same fixture first.
      if (!existsSync(folder)) throw error
    })
  } finally {
    await rm(partial, { recursive: true, force: true })
  }
  return folder
}
