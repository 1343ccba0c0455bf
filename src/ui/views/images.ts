import type { ListedImage } from '../../images/inventory.ts'
import { formatBytes, shortDigest } from '../../images/wording.ts'
import { formatTable } from './table.ts'

/** Empty when there are no images. */
export function formatImageTable(images: ListedImage[]): string {
  const rows = images.map(({ kind, version, reference, architecture, digest, size, pulledAt, machines, inUse }) => [
    reference,
    architecture,
    shortDigest(digest),
    formatBytes(size).replace(' ', ''),
    pulledAt?.replace(/\.\d+Z$/, 'Z'),
    String(machines.length),
    inUse ? 'yes' : 'no',
    kind,
    version,
  ])
  return rows.length > 0
    ? formatTable(['REFERENCE', 'ARCH', 'DIGEST', 'SIZE', 'PULLED', 'MACHINES', 'IN-USE', 'KIND', 'VERSION'], rows)
    : ''
}
