import type { Provisioner } from '../../../api/install-status.ts'
import type { Architecture } from '../../../api/machine-schema.ts'
import type { Upstream } from './upstream.ts'

export interface CatalogueFile {
  /** What it is kept and served as. It may have slashes. */
  name: string
  url: string
  /** `sha256:HEX` of the download. */
  checksum?: string
  /** Rejects unless the download at `path` is genuine. */
  verify?(path: string): Promise<void>
}

/** One build of a system: a disk image for our installer, or the files of the system's own. */
export type CatalogueEntry = { version: string; provisioner: Provisioner } & (
  | { method: 'image'; url: string; checksum: string }
  | { method: 'flatcar' | 'fcos'; minimumDiskBytes: number; files: CatalogueFile[] }
)

export interface Wanted {
  /** Such as `trixie` or `stable`. */
  release: string
  /** Absent for the newest build. */
  version?: string
  architecture: Architecture
  mirror?: string
}

export interface Family {
  /** Each name that may follow the colon, and the release that it means. */
  releases: Record<string, string>
  /** Versions go into URLs, file names and a command on the node, so no other text passes for one. */
  versionPattern: RegExp
  exampleVersion: string
  resolve(wanted: Wanted, upstream: Upstream): Promise<CatalogueEntry>
}
