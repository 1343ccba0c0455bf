// Asks for the erasure of machines' disks. Nothing is written until every check has passed.
import type { Erasure } from '../api/erasure-schema.ts'
import type { Machine } from '../api/machine-schema.ts'
import { isErasing } from '../api/maintenance.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import { InputError } from '../common/errors.ts'
import { chooseDisksToErase, describeChoice } from '../install/maintenance/disk-choice.ts'
import { closeRecords } from '../install/maintenance/records.ts'
import { advanceMaintenance } from '../install/maintenance/state.ts'
import { selectMachines } from '../inventory/select.ts'
import type { Store } from '../store/store.ts'
import { withdrawFromHalted } from './control.ts'
import { createOperation, findRepeated, type OperationRequest, planOperation } from './create.ts'
import { refuseSecondInstall } from './install.ts'
import { checkLeaving } from './leaving.ts'

export interface ErasePlan {
  machines: Machine[]
  /** A line for each machine, from the disks that it last reported. */
  disks: string[]
  warnings: string[]
}

export interface EraseOptions {
  dryRun: boolean
  /** If the same request is under way, gives that operation and does not fail. */
  follows: boolean
  /** May throw to stop there. */
  onPlan: (plan: ErasePlan) => Promise<void>
}

function expectedDisks({ metadata, status }: Machine, rule: string | undefined): string {
  const known = status?.hardware?.disks
  const words = known
    ? `as last seen, ${describeChoice(chooseDisksToErase(known, rule))}`
    : 'its disks are not known yet'
  return `${metadata.name}: ${words}`
}

export async function eraseMachines(
  store: Store,
  request: Omit<OperationRequest, 'kind'>,
  { dryRun, follows, onPlan }: EraseOptions,
): Promise<{ operation: MachineOperation; machines: Machine[] }> {
  const { machines, operation } = await planOperation(store, { ...request, kind: 'HostErase' })
  const repeated = follows ? await findRepeated(store, operation, request) : undefined
  if (repeated) return { operation: repeated, machines }
  await refuseSecondInstall(store, machines)
  const { parameters = {} } = operation.spec
  // None of them comes back.
  const warnings = await checkLeaving(store, machines, 'together', parameters)
  await onPlan({ machines, warnings, disks: machines.map((machine) => expectedDisks(machine, parameters.disks)) })
  if (dryRun) return { operation, machines }
  // A question may have stood for a long time.
  await refuseSecondInstall(
    store,
    await selectMachines(store, { names: machines.map(({ metadata }) => metadata.name) }),
  )
  await withdrawFromHalted(store, machines)
  return { operation: await createOperation(store, operation), machines }
}

export function requireErasing(machine: Machine): void {
  if (isErasing(machine)) return
  throw new InputError('not-erasing', `machine "${machine.metadata.name}" is not erasing its disks`, {
    hint: 'an erasure that has yet to begin is stopped with "metalman operation cancel"',
  })
}

/** Stops listening to an erasure, so that the machine's power may be cut. Its open records end as interrupted. */
export async function abandonErasure(store: Store, machine: Machine): Promise<void> {
  await closeRecords(store, machine)
  await advanceMaintenance(store, machine, machine.status?.netboot?.operationUid ?? '', { type: 'ended' })
}

/** Oldest first. */
export async function listErasures(store: Store, filter: { machine?: string; serial?: string }): Promise<Erasure[]> {
  const order = ({ spec }: Erasure): string => `${spec.startedAt} ${spec.machine} ${spec.disk.name}`
  return (await store.list('Erasure'))
    .filter(({ spec }) => (filter.machine ?? spec.machine) === spec.machine)
    .filter(({ spec }) => filter.serial === undefined || [spec.disk.serial, spec.system.serial].includes(filter.serial))
    .sort((one, other) => order(one).localeCompare(order(other)))
}
