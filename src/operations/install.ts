import { requireUnlocked } from '../api/identity.ts'
import { diskImageOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { requireNotErasing } from '../api/maintenance.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import { traitsOf } from '../api/operation.ts'
import { InputError, OperatorError } from '../common/errors.ts'
import { installsAmong, maintenanceAmong } from '../install/under-way.ts'
import type { Store } from '../store/store.ts'
import { isHeldBy } from './control.ts'

export function requireImage(machine: Machine): void {
  if (diskImageOf(machine) !== undefined) return
  const { name } = machine.metadata
  throw new InputError('no-disk-image', `machine "${name}" has no image to install`, { hint: 'give one with --image' })
}

export function refuseIfDeleted({ metadata }: Machine): void {
  if (!metadata.deletionTimestamp) return
  throw new OperatorError('being-deleted', `machine "${metadata.name}" is being deleted`, {
    hint: `wait for that with "metalman machine wait ${metadata.name} --for delete", and register it again`,
  })
}

/** What was asked for now would wait, and come as a surprise when the rescue or the erasure ends. */
export function refuseIfMaintained(machine: Machine, operation: MachineOperation | undefined): void {
  const { name } = machine.metadata
  requireNotErasing(machine)
  if (!operation || isHeldBy(operation, name)) return
  const [what, way] = traitsOf(operation).isDestructive
    ? ['erasing', `operation cancel ${operation.metadata.name}`]
    : ['rescuing', `machine rescue ${name} --exit`]
  throw new OperatorError('machine-busy', `operation "${operation.metadata.name}" is ${what} machine "${name}"`, {
    hint: `wait for it, or end it with "metalman ${way}"`,
  })
}

/** Two installs in a row would wipe the first one's work. A halted one does not count; see `withdrawFromHalted`. */
export async function refuseSecondInstall(store: Store, machines: Machine[]): Promise<void> {
  machines.forEach(refuseIfDeleted)
  machines.forEach(requireUnlocked)
  const operations = await store.list('MachineOperation')
  const maintained = maintenanceAmong(operations, machines)
  for (const machine of machines) refuseIfMaintained(machine, maintained.get(machine.metadata.name))
  for (const [name, operation] of installsAmong(operations, machines)) {
    if (isHeldBy(operation, name)) continue
    const { metadata } = operation
    throw new OperatorError(
      'install-under-way',
      `operation "${metadata.name}" is already installing machine "${name}"`,
      {
        hint: `follow it with "metalman operation wait ${metadata.name}", or stop it with "operation cancel"`,
      },
    )
  }
}
