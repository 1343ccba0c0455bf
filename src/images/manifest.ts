import { createHash } from 'node:crypto'
import type { Architecture } from '../api/machine-schema.ts'
import { OperatorError } from '../common/errors.ts'
import { isObject, type JsonObject, parseObject, textField } from '../common/json.ts'
import { hashFile, sha256 } from './files.ts'
import { invalidImage, LIMITS } from './limits.ts'
import { DIGEST } from './reference.ts'

export const INDEX_TYPES = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
]
export const MANIFEST_TYPES = [
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.v2+json',
]
const LAYER_TYPE = /^application\/vnd\.(?:oci\.image\.layer|docker\.image\.rootfs)\.[\w.]*tar(?:[+.](?:gzip|zstd))?$/

export interface Descriptor {
  mediaType: string
  digest: string
  size: number
  /** Such as `linux/amd64`. */
  platform?: string
  /** The name that an OCI layout gives it. */
  name?: string
}

export interface Manifest {
  digest: string
  config: Descriptor
  layers: Descriptor[]
}

/** Where an image's parts come from. The caller verifies what `document` and `layer` give. */
export interface ImageSource extends AsyncDisposable {
  /** The index or manifest that the reference names; may be undefined if its digest is still `known`. */
  top(known: string | undefined): Promise<Buffer | undefined>
  document(descriptor: Descriptor, kind: 'manifests' | 'blobs'): Promise<Buffer>
  /** The path of a file that holds the layer: `scratch`, unless the source has one of its own. */
  layer(descriptor: Descriptor, scratch: string, onBytes: (total: number) => void): Promise<string>
}

type Expected = Pick<Descriptor, 'digest' | 'size'>

export function digestOf(bytes: Buffer | string): string {
  return `sha256:${sha256(bytes)}`
}

function check({ digest, size }: Expected, actualHex: string, actualSize: number): void {
  if (actualSize === size && digest.endsWith(`:${actualHex}`)) return
  const fault = actualSize === size ? 'does not match its digest' : `has ${actualSize} bytes instead of ${size}`
  throw new OperatorError('digest-mismatch', `${digest} ${fault}`, {
    hint: 'it was damaged at its source or on the way; push or copy the image again',
  })
}

export function verifyBytes(bytes: Buffer, expected: Expected): Buffer {
  check(expected, createHash(expected.digest.slice(0, 6)).update(bytes).digest('hex'), bytes.length)
  return bytes
}

export async function verifyFile(path: string, expected: Expected, signal: AbortSignal | undefined): Promise<void> {
  let size = 0
  const hex = await hashFile(path, expected.digest.slice(0, 6), (bytes) => {
    signal?.throwIfAborted()
    size = bytes
  })
  check(expected, hex, size)
}

function parseDescriptor(value: unknown): Descriptor {
  const digest = textField(value, 'digest') ?? ''
  if (!isObject(value) || !DIGEST.test(digest)) throw invalidImage('a manifest entry has no sha256 or sha512 digest')
  const { size, platform, annotations } = value
  if (typeof size !== 'number' || !Number.isSafeInteger(size) || size < 0) {
    throw invalidImage(`${digest} has no valid size`)
  }
  const architecture = textField(platform, 'architecture')
  return {
    mediaType: textField(value, 'mediaType') ?? '',
    digest,
    size,
    platform: architecture && `${textField(platform, 'os') ?? 'linux'}/${architecture}`,
    name: textField(annotations, 'org.opencontainers.image.ref.name'),
  }
}

export function parseIndexEntries(document: JsonObject): Descriptor[] | undefined {
  return Array.isArray(document.manifests) ? document.manifests.map(parseDescriptor) : undefined
}

function parseManifest(document: JsonObject, digest: string): Manifest {
  if (document.schemaVersion === 1) {
    throw invalidImage("the manifest has Docker's retired schema 1", 'push the image again with a current tool')
  }
  if (!Array.isArray(document.layers)) throw invalidImage('the manifest lists no layers')
  if (document.layers.length > LIMITS.layers) throw invalidImage(`it has more than ${LIMITS.layers} layers`)
  const layers = document.layers.map(parseDescriptor)
  const foreign = layers.find(({ mediaType }) => !LAYER_TYPE.test(mediaType))
  if (foreign) {
    const type = JSON.stringify(foreign.mediaType.slice(0, 100))
    throw invalidImage(`a layer has the type ${type}, which is not a tar archive`, 'name a container image')
  }
  if (totalSize(layers) > LIMITS.imageBytes) throw invalidImage(`it is over ${LIMITS.imageBytes / 2 ** 30} GiB`)
  return { digest, config: parseDescriptor(document.config), layers }
}

export function totalSize(items: { size: number }[]): number {
  return items.reduce((sum, { size }) => sum + size, 0)
}

export async function fetchDocument(
  source: ImageSource,
  descriptor: Descriptor,
  kind: 'manifests' | 'blobs',
): Promise<Buffer> {
  if (descriptor.size > LIMITS.documentBytes) {
    throw invalidImage(`${descriptor.digest} is over the limit of ${LIMITS.documentBytes} bytes for a JSON document`)
  }
  return verifyBytes(await source.document(descriptor, kind), descriptor)
}

/** Follows indexes down to the manifest for one architecture. An entry that names no platform fits any. */
export async function selectManifest(source: ImageSource, top: Buffer, architecture: Architecture): Promise<Manifest> {
  const wanted = `linux/${architecture}`
  const offered = new Set<string>()
  let fetched = 0
  const search = async (bytes: Buffer, depth: number): Promise<Manifest | undefined> => {
    const document = parseObject(bytes.toString())
    if (!document) throw invalidImage('the manifest is not a JSON object', 'check that the reference names a registry')
    const entries = parseIndexEntries(document)
    if (!entries) return parseManifest(document, digestOf(bytes))
    if (depth === LIMITS.indexDepth) throw invalidImage(`its indexes nest more than ${LIMITS.indexDepth} deep`)
    const images = entries.filter(({ mediaType }) => ['', ...INDEX_TYPES, ...MANIFEST_TYPES].includes(mediaType))
    // Build attestations pose as the platform unknown/unknown.
    for (const { platform } of images) if (platform && platform !== 'unknown/unknown') offered.add(platform)
    const fitting = [wanted, undefined].flatMap((platform) => images.filter((entry) => entry.platform === platform))
    for (const entry of fitting) {
      if (++fetched > LIMITS.indexDocuments) throw invalidImage(`it has more than ${LIMITS.indexDocuments} indexes`)
      const found = await search(await fetchDocument(source, entry, 'manifests'), depth + 1)
      if (found) return found
    }
    return undefined
  }
  const manifest = await search(top, 0)
  if (manifest) return manifest
  const others = offered.size > 0 ? `, only for ${[...offered].slice(0, 20).join(', ')}` : ''
  throw new OperatorError('no-such-platform', `there is no image for ${wanted}${others}`, {
    hint: "check the machine's architecture",
  })
}
