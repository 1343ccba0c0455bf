// Changes machines and asks for their install. Nothing is written until every check has passed.
import { diskImageOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import type { Leaving, MachineOperation } from '../api/operation-schema.ts'
import { type EditOptions, updateMachines } from '../inventory/edit.ts'
import type { MachineSettings } from '../inventory/settings.ts'
import type { Store } from '../store/store.ts'
import { createOperation, type OperationRequest, planOperation } from './create.ts'
import { refuseSecondInstall, requireImage } from './install.ts'
import { checkLeaving } from './leaving.ts'

export interface RepaveOptions extends EditOptions {
  /** How those that are nodes leave their cluster. */
  leaving: Leaving
  /** Told what is to be wiped and installed. May throw to stop there. */
  onPlan: (machines: Machine[], images: string[]) => void | Promise<void>
}

export async function repaveMachines(
  store: Store,
  request: Omit<OperationRequest, 'kind'>,
  settings: MachineSettings,
  { baseDir, dryRun, leaving, onPlan }: RepaveOptions,
): Promise<MachineOperation> {
  const { machines, operation } = await planOperation(store, { ...request, kind: 'HostReplace' })
  const chosen = { names: machines.map(({ metadata }) => metadata.name) }
  const edited = await updateMachines(store, chosen, settings, { baseDir, dryRun: true })
  for (const { resource } of edited) requireImage(resource)
  await refuseSecondInstall(store, machines)
  await checkLeaving(store, machines, 'in turn', leaving)
  if (Object.keys(leaving).length > 0) operation.spec.parameters = { ...request.parameters, ...leaving }
  await onPlan(machines, [...new Set(edited.flatMap(({ resource }) => diskImageOf(resource) ?? []))])
  if (dryRun) return operation
  // A question may have stood for a long time.
  await refuseSecondInstall(store, machines)
  await updateMachines(store, chosen, settings, { baseDir })
  return createOperation(store, operation)
}
