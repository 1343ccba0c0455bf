import { gzipSync } from 'node:zlib'
import type { Resource } from '../config.ts'
import { dataUrl } from '../spec/data-url.ts'
import type { Dialect } from './dialects.ts'

/** Below this, gzip saves a few hundred bytes at best, and setting it up costs more than reading the file. */
const MIN_GZIP_BYTES = 1024
const GZIP_OS_OFFSET = 9
const GZIP_OS_UNKNOWN = 255

function mayCompress({ spec, variant, openshift }: Dialect): boolean {
  return spec !== '3.0.0' && (variant !== 'openshift' || openshift >= 10)
}

/** Bytes as a data URL. A `compression` from the user says that they are compressed already. */
export function embed(bytes: Buffer, compression: string | undefined, dialect: Dialect): Resource {
  if (compression) return { source: dataUrl(bytes), compression }
  if (bytes.length >= MIN_GZIP_BYTES && mayCompress(dialect)) {
    const packed = gzipSync(bytes)
    // zlib names the system that it runs on, and the output must not depend on that.
    packed[GZIP_OS_OFFSET] = GZIP_OS_UNKNOWN
    if (packed.length < bytes.length * 0.75) return { source: dataUrl(packed), compression: 'gzip' }
  }
  // Empty, not absent: a merge would otherwise keep the compression of the contents that these replace.
  return { source: dataUrl(bytes), compression: '' }
}
