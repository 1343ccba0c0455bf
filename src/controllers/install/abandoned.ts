import { isOpen } from '../../api/install.ts'
import { closeInstall } from '../../install/state.ts'
import { isStillWanted, revokeToken } from '../../install/tokens.ts'
import type { Store } from '../../store/store.ts'

/** Ends an install whose operation was deleted or left behind in another site, lest it happen some later day. */
export async function closeIfAbandoned(store: Store, name: string): Promise<void> {
  const machine = await store.get('Machine', name)
  const install = machine?.status?.install
  if (!machine || !isOpen(install) || (await isStillWanted(store, machine, install))) return
  await revokeToken(store, machine)
  await closeInstall(
    store,
    machine,
    install,
    `operation "${install.operation}" was cancelled, or the machine left its site`,
  )
}
