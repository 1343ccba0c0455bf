// The chain of trust: pinned fingerprints, InRelease's signature, and the digests of the package lists in it.
import { readFile } from 'node:fs/promises'
import type { Architecture } from '../../api/machine-schema.ts'
import { hasCode, OperatorError } from '../../common/errors.ts'
import { verifyCleartext } from '../../common/openpgp.ts'
import type { BuildCache } from './build-cache.ts'
import { parseStanza, type Stanza } from './control.ts'
import { readDeb } from './deb.ts'
import { type Mirror, MIRROR_HINT } from './mirror.ts'
import { type ArchiveFile, archiveFile, PackageIndex } from './package-index.ts'
import { COMPONENTS, SUITE } from './recipe.ts'

export interface Release {
  /** Such as 13.8. */
  version: string
  date: string
  /** The package lists of one architecture. */
  lists: ArchiveFile[]
}

export interface ReleaseQuery {
  architecture: Architecture
  /** A file that may hold the pinned keys. */
  keyring: string
  fingerprints: readonly string[]
  signal?: AbortSignal
}

const MAX_RELEASE_BYTES = 16 * 2 ** 20
const KEYRING_PACKAGE = 'debian-archive-keyring'

function unusable(mirror: Mirror, fault: string): OperatorError {
  return new OperatorError('bad-release', `the release file of ${mirror.name} ${fault}`, {
    hint: MIRROR_HINT,
  })
}

function packageList(mirror: Mirror, release: Stanza, folder: string): ArchiveFile {
  const rows = (release.get('sha256') ?? '').split('\n').map((row) => row.split(/\s+/))
  for (const name of ['Packages.xz', 'Packages.gz']) {
    const [digest, size] = rows.find((row) => row[2] === `${folder}/${name}`) ?? []
    const file = archiveFile(`dists/${SUITE}/${folder}/${name}`, size, digest)
    if (file) return file
  }
  throw unusable(mirror, `lists no packages for ${folder}`)
}

/** Nothing here is verified yet, and need not be: a key counts only if its fingerprint is pinned. */
async function keysFromMirror(
  mirror: Mirror,
  cache: BuildCache,
  document: string,
  query: ReleaseQuery,
): Promise<Buffer[]> {
  const list = packageList(mirror, parseStanza(document), `main/binary-${query.architecture}`)
  if (!(await cache.hasDownload(list))) await cache.download(mirror, list)
  const index = new PackageIndex()
  await index.add(cache.downloadPath(list))
  if (!index.has(KEYRING_PACKAGE)) return []
  const keyring = index.get(KEYRING_PACKAGE)
  if (!(await cache.hasDownload(keyring))) await cache.download(mirror, keyring)
  const files = await readDeb(cache.downloadPath(keyring), {
    name: KEYRING_PACKAGE,
    scratch: await cache.workspace.scratchPath(),
    wanted: (path) => path.startsWith(`usr/share/keyrings/${KEYRING_PACKAGE}.`),
    signal: query.signal,
  })
  return [...files.values()].filter((content) => typeof content !== 'string')
}

/** The mirror's current release, verified. Its lists are not downloaded yet. */
export async function fetchRelease(mirror: Mirror, cache: BuildCache, query: ReleaseQuery): Promise<Release> {
  const path = `dists/${SUITE}/InRelease`
  const document = (await mirror.read(path, MAX_RELEASE_BYTES)).toString()
  const verify = (keys: Buffer[]): Promise<string> =>
    verifyCleartext(document, { keys, fingerprints: query.fingerprints, subject: `${mirror.name}/${path}` })
  const hostKeys = await readFile(query.keyring).catch(() => Buffer.alloc(0))
  const text = await verify([hostKeys]).catch(async (error: unknown) => {
    // The host may have no keyring, or one that is too old for the key that signed.
    const keys = await keysFromMirror(mirror, cache, document, query).catch((failure: unknown) => {
      throw hasCode(error, 'bad-signature') && !query.signal?.aborted ? error : failure
    })
    return verify([hostKeys, ...keys])
  })
  const release = parseStanza(text)
  // The same keys sign other releases, which a mirror could put in this one's place.
  if (release.get('codename') !== SUITE) throw unusable(mirror, `is not for ${SUITE}`)
  if (Date.parse(release.get('valid-until') ?? '') < Date.now()) throw unusable(mirror, 'has expired')
  return {
    version: release.get('version') ?? SUITE,
    date: release.get('date') ?? '',
    lists: COMPONENTS.map((component) => packageList(mirror, release, `${component}/binary-${query.architecture}`)),
  }
}
