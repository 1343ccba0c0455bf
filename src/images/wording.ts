import type { PullProgress } from './pull.ts'

const UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB']

export function formatBytes(bytes: number): string {
  const power = Math.min(UNITS.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10))
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${UNITS[power]}`
}

export function describeProgress(progress: PullProgress): string {
  if (progress.phase === 'unpacking') return `unpacking, ${formatBytes(progress.bytes)} so far`
  const percent = Math.floor((100 * progress.bytes) / Math.max(1, progress.total))
  return `downloading, ${percent}% of ${formatBytes(progress.total)}`
}

/** The algorithm and twelve digits. */
export function shortDigest(digest: string): string {
  return digest.slice(0, 19)
}
