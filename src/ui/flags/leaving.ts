import { Flags } from '@oclif/core'
import type { Leaving } from '../../api/operation-schema.ts'
import { durationFlag } from './common.ts'

export const leavingFlags = {
  force: Flags.boolean({ description: "Go on even if that breaks the cluster's control plane, or it is out of reach" }),
  'skip-eviction-after': durationFlag({ description: 'Stop waiting for pods and disruption budgets after this long' }),
}

export function leavingOf(flags: { force: boolean; 'skip-eviction-after'?: number }): Leaving {
  const { force, 'skip-eviction-after': skipMs } = flags
  return { ...(force && { force }), ...(skipMs !== undefined && { skipEvictionAfter: `${skipMs / 1000}s` }) }
}
