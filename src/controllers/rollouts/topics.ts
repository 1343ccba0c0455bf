// What can be asked for by an annotation.
import type { Cluster } from '../../api/cluster-schema.ts'
import { minorOf, versionFor } from '../../api/cluster.ts'
import {
  EXPIRY_ANNOTATION,
  K8SD_RENEWAL,
  K8SD_UPGRADE,
  RENEWAL,
  type RequestKeys,
  UPGRADE,
} from '../../api/requests.ts'
import type { Annotations } from '../../inventory/annotate.ts'
import { parseTarget } from '../../rollouts/upgrade/versions.ts'

export interface Topic {
  keys: RequestKeys
  /** The start of its events' reasons. */
  reason: 'InPlaceUpgrade' | 'CertificatesRefresh'
  /** The version or the lifetime that a request stands for, if that is not the request itself. */
  goalOf?: (value: string, cluster: Cluster) => string
  /** What else a success changes. */
  onDone: (value: string, goal: string) => Annotations
  /** Without this, a request that has failed rests until it is changed or its status is removed. */
  retryAfterMs?: number
  formatTime?: (time: Date) => string
}

/** An upgrade, like a renewal, replaces the certificates, whose expiry is then read again. */
export const UPGRADES: Topic = {
  keys: UPGRADE,
  reason: 'InPlaceUpgrade',
  onDone: (_, goal) => ({ [UPGRADE.release]: parseTarget(goal), [EXPIRY_ANNOTATION]: undefined }),
}

const RENEWALS: Topic = {
  keys: RENEWAL,
  reason: 'CertificatesRefresh',
  onDone: () => ({ [EXPIRY_ANNOTATION]: undefined }),
  retryAfterMs: 6 * 3_600_000,
}

/** A snap's channel names no patch release, so it stands for the cluster's own version of that minor. */
function versionOfChannel(value: string, cluster: Cluster): string {
  const [minor, version = ''] = [/^channel=v?1\.(\d+)(?:[-/]|$)/.exec(value)?.[1], versionFor({ spec: {} }, cluster)]
  return Number(minor) === minorOf(version) ? version : value.replace(/^(?:channel|version)=(?=v?1\.\d+\.)/, '')
}

export const K8SD_UPGRADES: Topic = {
  ...UPGRADES,
  keys: K8SD_UPGRADE,
  goalOf: versionOfChannel,
  onDone: (value, goal) => ({ ...UPGRADES.onDone(value, goal), [K8SD_UPGRADE.release]: value }),
  formatTime: (time) => time.toUTCString().replace('GMT', '+0000'),
}

/** In the order in which they are carried out. */
export const TOPICS: Topic[] = [RENEWALS, { ...RENEWALS, keys: K8SD_RENEWAL }, UPGRADES, K8SD_UPGRADES]
