import type { Machine } from '../api/machine-schema.ts'
import { OperatorError } from '../common/errors.ts'
import { revokeToken } from '../install/tokens.ts'
import { retryOnConflict } from '../store/modify.ts'
import type { Change, Store } from '../store/store.ts'
import { orphanedSecrets } from './owned-secrets.ts'

/** Forgets exactly the machines given, with the BMC passwords stored for them. The servers are not touched. */
export async function deleteMachines(store: Store, machines: Machine[], options: { dryRun?: boolean }): Promise<void> {
  await retryOnConflict(async () => {
    const present: Machine[] = []
    for (const { metadata } of machines) {
      const current = await store.get('Machine', metadata.name)
      if (current && current.metadata.uid !== metadata.uid) {
        throw new OperatorError(
          'replaced',
          `machine "${metadata.name}" was created anew meanwhile; nothing was deleted`,
        )
      }
      if (current) present.push(current)
    }
    const deletions = present.map((resource): Change => ({ action: 'delete', resource }))
    await store.commit([...deletions, ...(await orphanedSecrets(store, present, []))], options)
  })
  for (const machine of options.dryRun ? [] : machines) if (machine.status?.install) await revokeToken(store, machine)
}
