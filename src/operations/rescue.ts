// Takes a machine into the rescue system, and out of it.
import { specOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { maintenanceOf } from '../api/maintenance.ts'
import { isFinished } from '../api/operation.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import { InputError } from '../common/errors.ts'
import { advanceMaintenance } from '../install/maintenance/state.ts'
import { maintenanceAmong } from '../install/under-way.ts'
import type { Store } from '../store/store.ts'
import { cancelOperations } from './control.ts'
import { createOperation, findRepeated, type OperationRequest, planOperation } from './create.ts'
import { refuseSecondInstall } from './install.ts'
import { checkLeaving } from './leaving.ts'

export interface RescueOptions {
  dryRun: boolean
  /** May throw to stop there. */
  onPlan: (warnings: string[]) => Promise<void>
}

/** Safe to repeat: it gives the same request's operation while that lasts. */
export async function rescueMachine(
  store: Store,
  machine: Machine,
  parameters: NonNullable<OperationRequest['parameters']>,
  { dryRun, onPlan }: RescueOptions,
): Promise<MachineOperation> {
  const request: OperationRequest = { kind: 'HostRescue', target: { names: [machine.metadata.name] }, parameters }
  const { operation } = await planOperation(store, request)
  const repeated = await findRepeated(store, operation, {})
  if (repeated) return repeated
  await refuseSecondInstall(store, [machine])
  const warnings = await checkLeaving(store, [machine], 'for a while', parameters)
  if (!(parameters.sshKeys ?? specOf(machine).os?.sshAuthorizedKeys)?.length)
    warnings.push('without an --ssh-key the shell is on the console only')
  await onPlan(warnings)
  return createOperation(store, operation, { dryRun })
}

/** Gives the rescue's operation, which then ends. One that has yet to touch the machine is cancelled. */
export async function leaveRescue(
  store: Store,
  machine: Machine,
  { dryRun }: { dryRun: boolean },
): Promise<MachineOperation> {
  const { name } = machine.metadata
  const operation = maintenanceAmong(await store.list('MachineOperation'), [machine]).get(name)
  if (operation?.spec.operationKind !== 'HostRescue' || isFinished(operation)) {
    throw new InputError('not-in-rescue', `no rescue of machine "${name}" is under way`, {
      hint: `to leave a held installer or a cancelled rescue, run "metalman machine power ${name} cycle --force"`,
    })
  }
  if (!maintenanceOf(machine)) return (await cancelOperations(store, [operation], { dryRun }))[0] ?? operation
  if (!dryRun) await advanceMaintenance(store, machine, operation.metadata.uid ?? '', { type: 'leaving' })
  return operation
}
