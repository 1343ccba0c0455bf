import type { MachinePool } from '../api/pool-schema.ts'
import { InputError } from '../common/errors.ts'
import { suggest } from '../common/suggest.ts'
import type { Store } from '../store/store.ts'

export async function requirePool(store: Store, name: string): Promise<MachinePool> {
  const pool = await store.get('MachinePool', name)
  if (pool) return pool
  const near = suggest(
    name,
    (await store.list('MachinePool')).map(({ metadata }) => metadata.name),
  )
  throw new InputError('no-such-pool', `there is no pool "${name}"`, {
    hint: near ? `did you mean "${near}"?` : 'see "metalman pool list"',
  })
}
