import { Flags } from '@oclif/core'
import type { Machine } from '../../api/machine-schema.ts'
import type { Leaving } from '../../api/operation-schema.ts'
import type { Store } from '../../store/store.ts'
import { durationFlag } from './common.ts'

export const leavingFlags = {
  force: Flags.boolean({ description: "Go on even if that breaks the cluster's control plane, or it is out of reach" }),
  'skip-eviction-after': durationFlag({ description: 'Stop waiting for pods and disruption budgets after this long' }),
}

/** What the flags ask for. Fails with `would-break-cluster`. */
export async function leavingOf(
  store: Store,
  machines: Machine[],
  how: 'together' | 'in turn',
  { force, 'skip-eviction-after': skipMs }: { force: boolean; 'skip-eviction-after'?: number },
): Promise<Leaving> {
  if (!force && machines.some(({ status }) => status?.node?.role === 'control-plane')) {
    await (await import('../../cluster/quorum.ts')).assertMayLeave(store, machines, how)
  }
  return { ...(force && { force }), ...(skipMs !== undefined && { skipEvictionAfter: `${skipMs / 1000}s` }) }
}
