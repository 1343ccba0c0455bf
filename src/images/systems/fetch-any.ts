import { join } from 'node:path'
import type { Architecture } from '../../api/machine-schema.ts'
import type { Secret } from '../../api/secret-schema.ts'
import { ImageCache, measure } from '../cache.ts'
import { type FetchedImage, fetchImage } from '../fetch-image.ts'
import { hasFile } from '../files.ts'
import type { PullProgress } from '../pull.ts'
import { resolveImageReference } from '../reference.ts'
import { describeProgress } from '../wording.ts'
import type { PrepareOptions } from './contracts.ts'
import { diskFileNames } from './machine-image.ts'
import { formatSystemReference, showSystemReference, type SystemReference } from './reference.ts'

export interface FetchAnyOptions extends Pick<PrepareOptions, 'cacheDir' | 'mirrors' | 'onProgress'> {
  checksum?: string
  /** Holds the one pull secret, if there is one. */
  secrets: Secret[]
}

async function isMachineImage(root: string): Promise<boolean> {
  return (await diskFileNames(root)).length > 0 && !(await hasFile(join(root, 'metadata.yaml')))
}

async function fetchSystem(
  reference: string,
  architecture: Architecture,
  options: FetchAnyOptions,
): Promise<FetchedImage> {
  const { prepareSystem } = await import('./prepare.ts')
  const [secret] = options.secrets
  await using cache = new ImageCache(options.cacheDir, 'disk')
  const before = await cache.recall(reference, architecture)
  const wasWhole = before && (await cache.find(before.digest))
  const warnings: string[] = []
  const { id, version } = await prepareSystem(
    { reference, architecture, checksum: options.checksum, pullSecretRef: secret?.metadata },
    {
      ...options,
      readSecret: () => Promise.resolve(secret),
      signal: new AbortController().signal,
      onWarning: (message) => warnings.push(message),
    },
  )
  const path = cache.diskPath(id)
  const outcome = wasWhole && before.digest === id ? 'unchanged' : 'pulled'
  const { size } = await measure(path)
  return { reference: showSystemReference(reference), architecture, outcome, digest: id, version, size, path, warnings }
}

/** Makes a netboot image or a disk image ready for use. For an OCI image, its content tells which it is. */
export async function fetchAnyImage(
  source: SystemReference,
  architecture: Architecture,
  options: FetchAnyOptions,
): Promise<FetchedImage> {
  const reference = formatSystemReference(source)
  if (source.kind === 'machine-image' && !options.checksum) {
    await using cache = new ImageCache(options.cacheDir)
    const onProgress = (progress: PullProgress): void => options.onProgress(describeProgress(progress))
    const image = await fetchImage(cache, resolveImageReference(reference), architecture, { ...options, onProgress })
    if (!(await isMachineImage(image.path))) return image
  }
  return fetchSystem(reference, architecture, options)
}
