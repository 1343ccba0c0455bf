// An install's record lives on its machine, so that a packet needs only the machine to know what to boot.
import { withCondition } from '../api/conditions.ts'
import type { InstallStatus } from '../api/install-status.ts'
import type { Machine } from '../api/machine-schema.ts'
import type { Condition } from '../api/operation-schema.ts'
import { modify } from '../store/modify.ts'
import type { Store } from '../store/store.ts'

type InstallStage = InstallStatus['stage']
type MachineStatus = NonNullable<Machine['status']>

/** How long a node may wait for its turn to join, and how often its asking is noted meanwhile. */
export const TURN_LIMIT_MS: number = 4 * 3_600_000
export const JOIN_HEARTBEAT_MS = 30_000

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

function phaseOf({ install, conditions = [] }: MachineStatus): string | undefined {
  const statusOf = (wanted: string): string | undefined => conditions.find(({ type }) => type === wanted)?.status
  if (statusOf('Deleting') === 'True') return 'Deleting'
  if (!install) return undefined
  if (install.stage === 'Failed' || install.stage === 'Joining') return install.stage
  if (install.stage !== 'Done') return 'Provisioning'
  const ready = statusOf('Ready')
  return ready === undefined ? 'Provisioned' : ready === 'True' ? 'Ready' : 'NotReady'
}

/** A Node vouches only for the install that made it, and only once that has ended. */
function nodeConditions({ install, node }: MachineStatus): Omit<Condition, 'lastTransitionTime'>[] {
  if (!node && !install?.join) return []
  const isEarlier = install?.stage !== 'Done' && !install?.join?.clearedAt && (isOpen(install) || !node?.install)
  const isJoined = !isEarlier && node?.uid !== undefined && node.ready?.reason !== 'NodeNotFound'
  const unready = { status: 'False', reason: isOpen(install) ? 'Installing' : 'NodeNotFound' } as const
  return [
    { type: 'Joined', ...(isJoined ? { status: 'True', reason: 'NodeRegistered' } : unready) },
    { type: 'Ready', ...((!isEarlier && !isOpen(install) && node?.ready) || unready) },
  ]
}

/** Derives the phase, the message and the conditions from the install, the node and the condition `Deleting`. */
export function setPhase(status: MachineStatus): void {
  const { install } = status
  if (!install) return
  const ofNode = nodeConditions(status)
  const kept = status.conditions?.filter(({ type }) => ofNode.length > 0 || (type !== 'Joined' && type !== 'Ready'))
  const provisioned = {
    type: 'Provisioned',
    status: install.stage === 'Done' ? 'True' : 'False',
    reason: install.stage === 'Done' || install.stage === 'Failed' ? install.stage : 'Installing',
  } as const
  status.conditions = [provisioned, ...ofNode].reduce(withCondition, kept ?? [])
  status.installedAt = install.writtenAt ?? status.installedAt
  status.phase = phaseOf(status)
  const explanation = status.conditions.find(
    ({ type }) => type === (status.phase === 'NotReady' ? 'Ready' : 'Deleting'),
  )
  status.message = status.phase === 'Failed' ? install.message : explanation?.message
}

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
