import type { Architecture, Machine } from '../api/machine-schema.ts'
import { type ImageCache, measure, type ReferenceRecord, removeAll } from './cache.ts'
import { formatImageReference, resolveImageReference } from './reference.ts'

export interface ListedImage {
  /** Absent, like `architecture` and `pulledAt`, once its tag has moved to another image. */
  reference?: string
  architecture?: Architecture
  pulledAt?: string
  digest: string
  size: number
  /** The registered machines that refer to it. */
  machines: string[]
  /** Whether a running server or pull is using it. */
  inUse: boolean
}

export interface PruneResult {
  removed: ListedImage[]
  /** Includes what interrupted pulls left behind. */
  freedBytes: number
}

/** By the full spelling of the reference. The architecture plays no part: when in doubt, an image is kept. */
function machinesByReference(machines: Machine[]): Map<string, string[]> {
  const users = new Map<string, string[]>()
  for (const { metadata, spec } of machines) {
    const { image, netbootImage } = spec.host.netboot
    for (const reference of new Set([image, netbootImage].flatMap(spellings))) {
      if (!users.has(reference)) users.set(reference, [])
      users.get(reference)?.push(metadata.name)
    }
  }
  return users
}

function spellings(text: string | undefined): string[] {
  try {
    return text ? [formatImageReference(resolveImageReference(text))] : []
  } catch {
    // A disk image may be a file or a URL, which this cache does not hold.
    return []
  }
}

/** One row for each reference, then one for each image that no reference leads to any more. */
export async function listImages(cache: ImageCache, machines: Machine[]): Promise<ListedImage[]> {
  const users = machinesByReference(machines)
  const digests = await cache.digests()
  const records = await cache.records()
  const holds = await cache.holds()
  const rows: ListedImage[] = []
  for (const digest of digests) {
    const { size } = await measure(cache.diskPath(digest))
    const named = records.filter((record) => record.digest === digest)
    if (named.length === 0) rows.push({ digest, size, machines: [], inUse: holds.has(digest) })
    for (const { reference, architecture, pulledAt } of named) {
      const inUse = holds.has(reference) || holds.has(digest)
      rows.push({ reference, architecture, digest, size, pulledAt, machines: users.get(reference) ?? [], inUse })
    }
  }
  const order = ({ reference, architecture }: ListedImage): string =>
    reference ? `0${reference} ${architecture}` : '1'
  return rows.sort((a, b) => order(a).localeCompare(order(b), 'en'))
}

/** What a prune would remove. `keep` holds references to spare besides those of the machines. */
export async function planPrune(cache: ImageCache, machines: Machine[], keep: string[] = []): Promise<PruneResult> {
  const spared = new Set<unknown>(keep.map((text) => formatImageReference(resolveImageReference(text))))
  const rows = await listImages(cache, machines)
  const wanted = rows.filter((row) => row.inUse || row.machines.length > 0 || spared.has(row.reference))
  const kept = new Set(wanted.map(({ digest }) => digest))
  const removed = rows.filter(({ digest }) => !kept.has(digest))
  let freedBytes = sizeOf(removed)
  for (const path of await cache.leftovers()) freedBytes += (await measure(path)).size
  return { removed, freedBytes }
}

function sizeOf(rows: ListedImage[]): number {
  return [...new Map(rows.map(({ digest, size }) => [digest, size])).values()].reduce((sum, size) => sum + size, 0)
}

/** Carries a plan out, but spares whatever has come into use since it was made. */
export async function pruneImages(cache: ImageCache, plan: PruneResult): Promise<PruneResult> {
  let leftoverBytes = 0
  for (const path of await cache.leftovers()) {
    leftoverBytes += (await measure(path)).size
    await removeAll(path)
  }
  const removed: ListedImage[] = []
  for (const digest of new Set(plan.removed.map((row) => row.digest))) {
    const rows = plan.removed.filter((row) => row.digest === digest)
    const recordsNow = async (): Promise<ReferenceRecord[]> =>
      (await cache.records()).filter((record) => record.digest === digest)
    const isWanted = async (): Promise<boolean> => {
      const holds = await cache.holds()
      const isNew = (reference: string): boolean => !rows.some((row) => row.reference === reference)
      return holds.has(digest) || (await recordsNow()).some(({ reference }) => holds.has(reference) || isNew(reference))
    }
    if ((await isWanted()) || !(await cache.remove(digest, isWanted))) continue
    for (const record of await recordsNow()) await cache.forget(record)
    removed.push(...rows)
  }
  return { removed, freedBytes: leftoverBytes + sizeOf(removed) }
}
