// The annotations by which an operator asks serve-pxe for an upgrade or a renewal, and by which it answers.
import type { ObjectMeta } from './resource.ts'

export const UPGRADE = {
  to: 'metalman.dev/upgrade-to',
  status: 'metalman.dev/upgrade-status',
  message: 'metalman.dev/upgrade-message',
  /** The request that the status is about. */
  changeId: 'metalman.dev/upgrade-change-id',
  release: 'metalman.dev/upgrade-release',
  failedAt: 'metalman.dev/upgrade-last-failed-attempt-at',
} as const

export const RENEWAL = {
  to: 'metalman.dev/refresh-certificates',
  status: 'metalman.dev/refresh-certificates-status',
  message: 'metalman.dev/refresh-certificates-message',
  changeId: 'metalman.dev/refresh-certificates-change-id',
  failedAt: 'metalman.dev/refresh-certificates-last-failed-attempt-at',
} as const

export const EXPIRY_ANNOTATION = 'metalman.dev/certificates-expiry'

const ANSWERS = new Set<string>([...Object.values(UPGRADE), ...Object.values(RENEWAL), EXPIRY_ANNOTATION])
for (const { to } of [UPGRADE, RENEWAL]) ANSWERS.delete(to)

/** What serve-pxe has written, which a manifest that does not mention it leaves alone. */
export function answersOn({ annotations = {} }: ObjectMeta): Record<string, string> {
  return Object.fromEntries(Object.entries(annotations).filter(([key]) => ANSWERS.has(key)))
}
