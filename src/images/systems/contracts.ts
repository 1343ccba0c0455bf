import type { Architecture } from '../../api/machine-schema.ts'
import type { ReadSecret, SecretRef } from '../pull.ts'

export interface SystemRequest {
  /** A file, a URL, an OCI, `oci:` or `dir:` machine image, or a catalogue name. */
  reference: string
  /** `sha256:HEX` or `sha512:HEX` of the file as it is downloaded. */
  checksum?: string
  architecture: Architecture
  pullSecretRef?: SecretRef
}

export interface PrepareOptions {
  cacheDir: string
  /** Base URLs in place of the upstream ones, by a system's name, such as `debian`. */
  mirrors?: Record<string, string>
  readSecret: ReadSecret
  signal: AbortSignal
  /** One short line; may be called very often. */
  onProgress: (message: string) => void
  /** The source could not be reached, and the cached copy is used. By default this goes to `onProgress`. */
  onWarning?: (message: string) => void
}
