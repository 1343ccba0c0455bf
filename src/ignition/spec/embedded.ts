import { createHash } from 'node:crypto'
import { gunzipSync } from 'node:zlib'
import type { Resource } from '../config.ts'
import { decodeDataUrl } from './data-url.ts'

/** Contents that unpack to more than this are left for Ignition to check. */
const MAX_UNPACKED_BYTES = 64 * 2 ** 20

/** Which field would make Ignition fail at boot on a resource whose data is in its URL. Other resources pass. */
export function embeddedFault({ source, compression, verification }: Resource): 'compression' | 'hash' | undefined {
  if (!source?.startsWith('data:')) return undefined
  const [, algorithm, digest] = /^(sha256|sha512)-([0-9a-fA-F]+)$/.exec(verification?.hash ?? '') ?? []
  if (compression !== 'gzip' && !algorithm) return undefined
  let bytes = decodeDataUrl(source)
  if (!bytes) return undefined
  try {
    if (compression === 'gzip') bytes = gunzipSync(bytes, { maxOutputLength: MAX_UNPACKED_BYTES })
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE' ? undefined : 'compression'
  }
  return algorithm && createHash(algorithm).update(bytes).digest('hex') !== digest?.toLowerCase() ? 'hash' : undefined
}
