// Changes machines and asks for their install. Nothing is written until every check has passed.
import { diskImageOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import type { Leaving, MachineOperation } from '../api/operation-schema.ts'
import { targetIn } from '../api/operation.ts'
import { type EditOptions, updateMachines } from '../inventory/edit.ts'
import type { Written } from '../inventory/put.ts'
import { selectMachines } from '../inventory/select.ts'
import type { MachineSettings } from '../inventory/settings.ts'
import type { Store } from '../store/store.ts'
import { withdrawFromHalted } from './control.ts'
import { createOperation, findRepeated, type OperationRequest, planOperation } from './create.ts'
import { INSTALL_TTL_SECONDS } from './expiry.ts'
import { refuseSecondInstall, requireImage } from './install.ts'
import { checkLeaving } from './leaving.ts'
import { Review } from './review.ts'

export interface RepavePlan {
  /** Each machine, as it is to be. */
  written: Written<Machine>[]
  images: string[]
  warnings: string[]
  /** See `Review`. */
  preview: Store
}

export interface RepaveOptions extends EditOptions {
  /** How those that are nodes leave their cluster. */
  leaving: Leaving
  /** If the same request is under way, gives that operation and does not fail. */
  follows: boolean
  /** Told what is to be wiped and installed. May throw to stop there. */
  onPlan: (plan: RepavePlan) => void | Promise<void>
}

export async function repaveMachines(
  store: Store,
  request: Omit<OperationRequest, 'kind'>,
  settings: MachineSettings,
  { baseDir, dryRun, leaving, follows, onPlan }: RepaveOptions,
): Promise<{ operation: MachineOperation; written: Written<Machine>[]; isRepeated: boolean }> {
  const { machines, operation } = await planOperation(store, {
    ttlMs: INSTALL_TTL_SECONDS * 1000,
    ...request,
    kind: 'HostReplace',
  })
  if (Object.keys(leaving).length > 0) operation.spec.parameters = { ...request.parameters, ...leaving }
  const chosen = { names: machines.map(({ metadata }) => metadata.name) }
  const review = new Review(store, { repaves: true })
  const written = await updateMachines(store, chosen, settings, { baseDir, dryRun: true, review: review.check })
  for (const { resource } of written) requireImage(resource)
  const mayFollow = follows && written.every(({ outcome }) => outcome === 'unchanged')
  const repeated = mayFollow ? await findRepeated(store, operation, request) : undefined
  if (repeated) {
    const covered = written.filter(({ resource }) => targetIn(repeated, resource))
    if (covered.length === written.length) return { operation: repeated, written, isRepeated: true }
  }
  await refuseSecondInstall(store, machines)
  const warnings = [...review.warnings, ...(await checkLeaving(store, machines, 'in turn', leaving))]
  const images = [...new Set(written.flatMap(({ resource }) => diskImageOf(resource) ?? []))]
  await onPlan({ written, images, warnings, preview: review.preview })
  if (dryRun) return { operation, written, isRepeated: false }
  // A question may have stood for a long time.
  await refuseSecondInstall(store, await selectMachines(store, chosen))
  await withdrawFromHalted(store, machines)
  await updateMachines(store, chosen, settings, { baseDir })
  return { operation: await createOperation(store, operation), written, isRepeated: false }
}
