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

const K8SD = 'v1beta2.k8sd.io'

/** The same, as Canonical's Cluster API provider spells them. What it has no name for keeps ours. */
export const K8SD_UPGRADE = {
  to: `${K8SD}/in-place-upgrade-to`,
  status: `${K8SD}/in-place-upgrade-status`,
  message: UPGRADE.message,
  changeId: `${K8SD}/in-place-upgrade-change-id`,
  release: `${K8SD}/in-place-upgrade-release`,
  failedAt: `${K8SD}/in-place-upgrade-last-failed-attempt-at`,
}

export const K8SD_RENEWAL = {
  ...RENEWAL,
  to: `${K8SD}/refresh-certificates`,
  status: `${K8SD}/refresh-certificates-status`,
}

export const REQUEST_KEYS: RequestKeys[] = [UPGRADE, RENEWAL, K8SD_UPGRADE, K8SD_RENEWAL]

export type RequestKeys = Record<keyof typeof RENEWAL, string>

export const EXPIRY_ANNOTATION = 'metalman.dev/certificates-expiry'
export const CLUSTER_API_EXPIRY_ANNOTATION = 'machine.cluster.x-k8s.io/certificates-expiry'

const ANSWERS = new Set([
  ...REQUEST_KEYS.flatMap(Object.values<string>),
  EXPIRY_ANNOTATION,
  CLUSTER_API_EXPIRY_ANNOTATION,
])
for (const { to } of REQUEST_KEYS) ANSWERS.delete(to)

/** What serve-pxe has written, which a manifest that does not mention it leaves alone. */
export function answersOn({ annotations = {} }: ObjectMeta): Record<string, string> {
  return Object.fromEntries(Object.entries(annotations).filter(([key]) => ANSWERS.has(key)))
}
