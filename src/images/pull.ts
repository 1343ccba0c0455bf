import { mkdir } from 'node:fs/promises'
import { join } from 'node:path'
import type { Architecture } from '../api/machine-schema.ts'
import { keyOf } from '../api/resource.ts'
import type { Secret } from '../api/secret-schema.ts'
import { errorCode, errorMessage, hasCode, InputError, OperatorError } from '../common/errors.ts'
import { parseObject, textField } from '../common/json.ts'
import type { HttpOptions } from '../net/http/client.ts'
import { type CachedImage, type ImageCache, removeAll } from './cache.ts'
import { LayoutSource } from './layout.ts'
import {
  digestOf,
  fetchDocument,
  type ImageSource,
  type Manifest,
  selectManifest,
  totalSize,
  verifyFile,
} from './manifest.ts'
import { type NetbootMetadata, readMetadata } from './metadata.ts'
import { formatImageReference, type LayoutReference, type RegistryReference } from './reference.ts'

export interface SecretRef {
  name: string
  namespace?: string
}
export type ReadSecret = (ref: SecretRef) => Promise<Secret | undefined>

export type PullProgress =
  { phase: 'downloading'; bytes: number; total: number } | { phase: 'unpacking'; bytes: number }

export interface PullRequest {
  image: RegistryReference | LayoutReference
  architecture: Architecture
}

export interface PullOptions extends HttpOptions {
  secrets?: Secret[]
  onProgress?: (progress: PullProgress) => void
  /** Digests found unusable, and why. Kept from pull to pull, it spares downloading a bad image at every retry. */
  rejected?: Map<string, unknown>
}

export interface UsableImage extends CachedImage {
  metadata: NetbootMetadata
}

/** Those of the Secrets that exist; it is an error if none does. */
export async function readPullSecrets(refs: SecretRef[], readSecret: ReadSecret): Promise<Secret[]> {
  const secrets = (await Promise.all(refs.map(readSecret))).filter((secret) => secret !== undefined)
  if (secrets.length > 0 || refs.length === 0) return secrets
  throw new InputError('pull-secret-missing', `there is no pull secret ${refs.map(keyOf).join(' or ')}`, {
    hint: 'add the Secret with "metalman apply -f"',
  })
}

async function usable(cache: ImageCache, digest: string, architecture: Architecture): Promise<UsableImage | undefined> {
  const image = await cache.find(digest)
  if (!image) return undefined
  // Not refused: boot files for one architecture are often packed on another.
  const isForeign = image.builtFor !== undefined && ![architecture, 'unknown'].includes(image.builtFor)
  const warnings = [...image.warnings, ...(isForeign ? [`it is marked ${image.builtFor}, not ${architecture}`] : [])]
  return { ...image, warnings, metadata: await readMetadata(image.root) }
}

/** What the reference last meant, if that is still whole in the cache. Uses no network. */
export async function findCached(cache: ImageCache, request: PullRequest): Promise<UsableImage | undefined> {
  const record = await cache.recall(formatImageReference(request.image), request.architecture)
  return record && usable(cache, record.digest, request.architecture)
}

async function openSource({ image }: PullRequest, options: PullOptions): Promise<ImageSource> {
  if (image.kind === 'oci') return new LayoutSource(image)
  const { RegistrySource } = await import('./registry.ts')
  return new RegistrySource(image, options.secrets ?? [], options)
}

/** No layer is opened before it has been verified. */
async function fetchInto(
  cache: ImageCache,
  source: ImageSource,
  manifest: Manifest,
  options: PullOptions,
): Promise<void> {
  const { signal, onProgress } = options
  await cache.clearLeftovers()
  const work = await cache.workspace.scratchPath()
  const [scratch, tree] = [join(work, 'files'), join(work, 'tree')]
  try {
    for (const folder of [scratch, tree]) await mkdir(folder, { recursive: true })
    const config = parseObject((await fetchDocument(source, manifest.config, 'blobs')).toString())
    const total = totalSize(manifest.layers)
    const layers: string[] = []
    for (const [index, layer] of manifest.layers.entries()) {
      const before = totalSize(manifest.layers.slice(0, index))
      const onBytes = (bytes: number): void => onProgress?.({ phase: 'downloading', bytes: before + bytes, total })
      const path = await source.layer(layer, join(work, `layer-${index}`), onBytes)
      await verifyFile(path, layer, signal)
      layers.push(path)
    }
    const { unpackLayers } = await import('./unpack.ts')
    const onBytes = (bytes: number): void => onProgress?.({ phase: 'unpacking', bytes })
    const warnings = await unpackLayers(layers, { scratch, destination: join(tree, 'disk') }, { signal, onBytes })
    await cache.add(manifest.digest, tree, { builtFor: textField(config, 'architecture')?.slice(0, 32), warnings })
  } catch (error) {
    if (hasCode(error, 'invalid-image')) options.rejected?.set(manifest.digest, error)
    throw error
  } finally {
    await removeAll(work)
  }
}

export function explainDiskError(error: unknown, cache: ImageCache): unknown {
  const code = errorCode(error) ?? ''
  if (code === 'ENOSPC' || code === 'EDQUOT') {
    return new OperatorError('disk-full', `the disk that holds ${cache.path} is full`, {
      hint: 'run "metalman image prune", or choose another --cache-dir',
      cause: error,
    })
  }
  if (!['EACCES', 'EPERM', 'EROFS', 'ENOTDIR'].includes(code) || !errorMessage(error).includes(cache.path)) return error
  return new OperatorError('cache-unwritable', `cannot write to the image cache ${cache.path} (${code})`, {
    hint: 'run as the user who owns it, or choose another --cache-dir',
    cause: error,
  })
}

/** Looks the reference up at its source, and brings the image into the cache unless it is there. */
export async function pullImage(
  cache: ImageCache,
  request: PullRequest,
  options: PullOptions = {},
): Promise<UsableImage & { fetched: boolean }> {
  const { image, architecture } = request
  const reference = formatImageReference(image)
  try {
    await using _reference = await cache.workspace.hold(reference)
    const record = await cache.recall(reference, architecture)
    const cached = record && (await usable(cache, record.digest, architecture).catch(() => undefined))
    if (cached && image.kind === 'registry' && image.digest) return { ...cached, fetched: false }
    await using source = await openSource(request, options)
    const top = await source.top(cached && record.topDigest)
    if (cached && (!top || digestOf(top) === record.topDigest)) return { ...cached, fetched: false }
    if (!top) throw new Error('the source withheld a manifest that is not cached')

    const manifest = await selectManifest(source, top, architecture)
    const { digest } = manifest
    if (options.rejected?.has(digest)) throw options.rejected.get(digest)
    await using _digest = await cache.workspace.hold(digest)
    const fetched = !(await cache.find(digest))
    if (fetched) await fetchInto(cache, source, manifest, options)
    // Before the reference moves, so that an image with bad metadata does not displace one that works.
    const result = await usable(cache, digest, architecture)
    if (!result) throw new OperatorError('cache-changed', 'the image was deleted from the cache during the pull')
    const pulledAt = new Date().toISOString()
    await cache.remember({ reference, architecture, digest, topDigest: digestOf(top), pulledAt })
    return { ...result, fetched }
  } catch (error) {
    throw explainDiskError(error, cache)
  }
}
