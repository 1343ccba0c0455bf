// An install's record lives on its machine, so that a packet needs only the machine to know what to boot.
import { withCondition } from '../api/conditions.ts'
import type { InstallStatus } from '../api/install-status.ts'
import type { Machine } from '../api/machine-schema.ts'
import { modify } from '../store/modify.ts'
import type { Store } from '../store/store.ts'

type InstallStage = InstallStatus['stage']

const ARMED: InstallStage[] = ['Netbooting', 'Inspecting', 'Writing']

export function isArmed(install: InstallStatus): boolean {
  return ARMED.includes(install.stage) && !install.fault
}

/** From here on the machine boots its disk, whatever else happens. */
export function markWritten(install: InstallStatus): void {
  Object.assign(install, { stage: 'Written', writtenAt: install.updatedAt, progress: undefined, message: undefined })
}

/** The install that the machine is to be netbooted for, if there is one. */
export function armedInstall({ status }: Machine): InstallStatus | undefined {
  const install = status?.install
  return install && isArmed(install) ? install : undefined
}

export function isOpen(install: InstallStatus | undefined): install is InstallStatus {
  return install !== undefined && install.stage !== 'Done' && install.stage !== 'Failed'
}

export function setPhase(status: NonNullable<Machine['status']>, install: InstallStatus): void {
  const phase = install.stage === 'Done' ? 'Provisioned' : install.stage === 'Failed' ? 'Failed' : 'Provisioning'
  const provisioned = install.stage === 'Done'
  status.phase = phase
  status.installedAt = install.writtenAt ?? status.installedAt
  status.message = install.stage === 'Failed' ? install.message : undefined
  status.conditions = withCondition(status.conditions, {
    type: 'Provisioned',
    status: provisioned ? 'True' : 'False',
    reason: install.stage === 'Done' || install.stage === 'Failed' ? install.stage : 'Installing',
  })
}

/** Changes the install of that operation, atomically, and leaves any other alone. `edit` may run more than once. */
export async function editInstall(
  store: Store,
  machine: string,
  operationUid: string | undefined,
  edit: (install: InstallStatus, status: NonNullable<Machine['status']>) => unknown,
): Promise<InstallStatus | undefined> {
  const { status } = await modify(store, { kind: 'Machine', key: machine, part: 'status' }, ({ status }) => {
    if (!status?.install || status.install.operationUid !== operationUid || !isOpen(status.install)) return
    edit(status.install, status)
    setPhase(status, status.install)
  })
  return status?.install?.operationUid === operationUid ? status?.install : undefined
}

/** Says what became of the disk, which is the operator's first question. */
export async function closeInstall(
  store: Store,
  machine: Machine,
  { operationUid }: InstallStatus,
  cause: string,
): Promise<void> {
  await editInstall(store, machine.metadata.name, operationUid, (install) => {
    const disk = install.writtenAt
      ? 'is written'
      : install.disk || install.stage === 'Writing'
        ? 'may be partly written'
        : 'was not touched'
    Object.assign(install, { stage: 'Failed', message: `${cause} (the disk ${disk})`, progress: undefined })
  })
}
