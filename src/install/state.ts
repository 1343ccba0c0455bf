// An install's record lives on its machine, so that a packet needs only the machine to know what to boot.
import { isOpen, type MachineStatus, setPhase } from '../api/install.ts'
import type { InstallStatus } from '../api/install-status.ts'
import type { Machine } from '../api/machine-schema.ts'
import { modify } from '../store/modify.ts'
import type { Store } from '../store/store.ts'

/** Changes the install of that operation, atomically, and leaves any other alone. `edit` may run more than once. */
export async function editInstall(
  store: Store,
  machine: string,
  operationUid: string | undefined,
  edit: (install: InstallStatus, status: MachineStatus) => unknown,
): Promise<InstallStatus | undefined> {
  const { status } = await modify(store, { kind: 'Machine', key: machine, part: 'status' }, ({ status }) => {
    if (!status?.install || status.install.operationUid !== operationUid || !isOpen(status.install)) return
    edit(status.install, status)
    setPhase(status)
  })
  return status?.install?.operationUid === operationUid ? status?.install : undefined
}

/** Says what became of the disk, which is the operator's first question. */
export function failInstall(install: InstallStatus, cause: string): void {
  const isBegun = install.disk || install.stage === 'Writing'
  const disk = install.writtenAt ? 'is written' : isBegun ? 'may be partly written' : 'was not touched'
  Object.assign(install, { stage: 'Failed', message: `${cause} (the disk ${disk})`, progress: undefined })
}

export async function closeInstall(
  store: Store,
  machine: Machine,
  { operationUid }: InstallStatus,
  cause: string,
): Promise<void> {
  await editInstall(store, machine.metadata.name, operationUid, (install) => failInstall(install, cause))
}
