import { realpath } from 'node:fs/promises'
import type { Architecture } from '../../api/machine-schema.ts'
import { errorCode, errorMessage, hasCode, OperatorError } from '../../common/errors.ts'
import { packagePath } from '../../common/package-files.ts'
import type { HttpOptions } from '../../net/http/client.ts'
import { Archive } from './archive.ts'
import { assembleBase, assembleImage, type Assembly, packageDigests } from './assemble.ts'
import { BuildCache, type StoredFolder } from './build-cache.ts'
import { parseMirror } from './mirror.ts'
import { allPackages, selectPackages } from './package-index.ts'
import { ARCHIVE_FINGERPRINTS, DEFAULT_MIRROR, fingerprint, readRecipe, type Recipe } from './recipe.ts'
import type { Release } from './release.ts'

export interface DefaultImageOptions extends HttpOptions {
  cacheDir: string
  architecture: Architecture
  /** By default the host's Debian mirror, else Debian's own. */
  mirror?: string
  /** Ask the mirror for newer packages, even if there is an image. */
  refresh?: boolean
  /** Called often: for every chunk of a download. */
  onProgress?(message: string): void
  /** What a build takes from the host and from this package; tests put their own in its place. */
  host?: Partial<typeof HOST>
}

export interface DefaultImage {
  architecture: Architecture
  /** The real path of a folder laid out as an image's /disk. Its files never change. */
  root: string
  /** Names the content. */
  id: string
  size: number
  /** The point release, such as 13.8. */
  debian: string
  kernel: string
  outcome: 'built' | 'unchanged'
}

type BuildRecord = StoredFolder & Pick<DefaultImage, 'debian' | 'kernel'>

export const HOST = {
  aptDir: '/etc/apt',
  lastMirror: DEFAULT_MIRROR,
  keyring: '/usr/share/keyrings/debian-archive-keyring.gpg',
  fingerprints: ARCHIVE_FINGERPRINTS,
  templates: packagePath('templates'),
}
const DISK_FAULTS = new Set(['EACCES', 'EDQUOT', 'EEXIST', 'EIO', 'ENOSPC', 'ENOTDIR', 'EPERM', 'EROFS'])

async function recallBuild(cache: BuildCache, name: string): Promise<BuildRecord | undefined> {
  const record = (await cache.recall(name)) as BuildRecord | undefined
  return record && /^[0-9a-f]+$/.test(record.id) && (await cache.hasFolder(record)) ? record : undefined
}

async function buildFrom(release: Release, archive: Archive, recipe: Recipe, assembly: Assembly): Promise<BuildRecord> {
  const { cache } = assembly
  const baseName = `bases/${recipe.architecture}-${fingerprint([recipe.base, release.lists])}`
  let base = await recallBuild(cache, baseName)
  let files = base && (await cache.readFolder(base))
  if (!base || !files) {
    assembly.onProgress('reading the package lists')
    const selection = selectPackages(await archive.index(release), recipe.base)
    await archive.fetch(allPackages(selection), 'packages')
    files = await assembleBase(assembly, recipe.base, selection)
    base = { ...(await cache.addFolder(files)), debian: release.version, kernel: selection.kernel.version }
    await cache.remember(baseName, base)
  }
  await archive.keep(release)
  const image = await cache.addFolder(assembleImage(files, recipe))
  const used = [image.id, base.id, ...release.lists.map(({ sha256 }) => sha256), ...packageDigests(files)]
  await cache.remember(`latest/${recipe.architecture}`, { used })
  await cache.sweep()
  return { ...base, ...image }
}

async function build(cache: BuildCache, recipe: Recipe, options: DefaultImageOptions): Promise<BuildRecord> {
  const assembly = { cache, signal: options.signal, onProgress: (message: string) => options.onProgress?.(message) }
  await using archive = new Archive(cache, { ...options, ...HOST, ...options.host, ...assembly })
  const known = options.refresh ? undefined : await archive.knownRelease()
  try {
    if (known) return await buildFrom(known, archive, recipe, assembly)
  } catch (error) {
    // Mirrors drop the packages of earlier point releases.
    if (!hasCode(error, 'not-on-mirror')) throw error
  }
  return await buildFrom(await archive.currentRelease(), archive, recipe, assembly)
}

/**
 * The default netboot image for this version of the templates, built if need be. The network is used only for
 * packages that the cache lacks. Several processes may call this at once.
 */
export async function ensureDefaultImage(options: DefaultImageOptions): Promise<DefaultImage> {
  const { architecture, cacheDir } = options
  if (options.mirror !== undefined) parseMirror(options.mirror)
  const recipe = await readRecipe(options.host?.templates ?? HOST.templates, architecture)
  const name = `built/${architecture}-${recipe.version}`
  await using cache = new BuildCache(cacheDir)
  try {
    const earlier = await recallBuild(cache, name)
    const record = earlier && !options.refresh ? earlier : await build(cache, recipe, options)
    if (record !== earlier) await cache.remember(name, record)
    await cache.markUsed(record)
    const root = await realpath(cache.folderPath(record))
    return { architecture, root, ...record, outcome: record.id === earlier?.id ? 'unchanged' : 'built' }
  } catch (cause) {
    options.signal?.throwIfAborted()
    if (!DISK_FAULTS.has(errorCode(cause) ?? '')) throw cause
    throw new OperatorError('cache-unusable', `cannot build the netboot image in ${cacheDir}: ${errorMessage(cause)}`, {
      hint: 'a build needs a writable cache with 600 MB free; --cache-dir names another',
      cause,
    })
  }
}
