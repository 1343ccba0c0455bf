import type { MachinePool } from '../api/pool-schema.ts'
import { InputError } from '../common/errors.ts'
import { retryOnConflict } from '../store/modify.ts'
import { nameHint } from '../store/name-hint.ts'
import type { Store } from '../store/store.ts'

export async function requirePool(store: Store, name: string): Promise<MachinePool> {
  const pool = await store.get('MachinePool', name)
  if (pool) return pool
  const hint = await nameHint(store, 'MachinePool', name, 'see "metalman pool list"')
  throw new InputError('no-such-pool', `there is no pool "${name}"`, { hint })
}

export function deletePool(store: Store, name: string, options: { dryRun?: boolean }): Promise<MachinePool> {
  return retryOnConflict(async () => {
    const pool = await requirePool(store, name)
    await store.commit([{ action: 'delete', resource: pool }], options)
    return pool
  })
}
