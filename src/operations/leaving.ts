import type { Machine } from '../api/machine-schema.ts'
import type { Leaving } from '../api/operation-schema.ts'
import type { Store } from '../store/store.ts'

/** Fails with `would-break-cluster`, unless the leaving is forced. */
export async function checkLeaving(
  store: Store,
  machines: Machine[],
  how: 'together' | 'in turn',
  { force }: Leaving,
): Promise<void> {
  if (force || !machines.some(({ status }) => status?.node?.role === 'control-plane')) return
  await (await import('../cluster/quorum.ts')).assertMayLeave(store, machines, how)
}
