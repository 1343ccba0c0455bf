// What can be told from a machine's install, without zod so that light commands can use it.
import { withCondition } from './conditions.ts'
import type { InstalledSystem, InstallStage, InstallStatus, NetbootSession } from './install-status.ts'
import type { Machine } from './machine-schema.ts'
import type { Condition } from './operation-schema.ts'

export type MachineStatus = NonNullable<Machine['status']>

/** How long a node may wait for its turn to join, and how often its asking is noted meanwhile. */
export const TURN_LIMIT_MS: number = 4 * 3_600_000
export const JOIN_HEARTBEAT_MS = 30_000

const IN_INSTALLER: InstallStage[] = ['Netbooting', 'Inspecting', 'Writing']

/** At all other times the machine boots its disk, whatever else happens. */
export function takesInstaller(install: InstallStatus): boolean {
  return IN_INSTALLER.includes(install.stage) && !install.fault
}

/** The first release stored no session, so one is made out from its open install. */
export function sessionOf({ netboot, install }: MachineStatus = {}): NetbootSession | undefined {
  if (!isOpen(install) || netboot?.operationUid === install.operationUid) return netboot
  const { operation, operationUid } = install
  const delivery = install.stage === 'Written' || !install.writtenAt ? 'PXE' : undefined
  return { purpose: 'install', operation, operationUid, armed: takesInstaller(install), delivery }
}

/** The install that the machine is to be netbooted for, if there is one. */
export function armedInstall({ status }: Machine): InstallStatus | undefined {
  const install = status?.install
  return install && takesInstaller(install) && sessionOf(status)?.armed ? install : undefined
}

/** Undefined once an attempt has begun to write over it. */
export function installedSystemOf({ installed, install }: MachineStatus = {}): InstalledSystem | undefined {
  if (!install?.writtenAt) return install?.disk ? undefined : installed
  const { image, system, disk, operationUid, writtenAt, stage } = install
  return { image, system, disk, operationUid, writtenAt, isFinished: stage === 'Done' }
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
