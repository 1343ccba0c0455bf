// Asks for machines' declared settings to be applied, where they differ.
import { installedSystemOf } from '../api/install.ts'
import { specOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { wipeTarget } from '../api/operation.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import { type EachBmcOptions, onEachBmc } from '../bmc/each.ts'
import { compareSettings } from '../bmc/settings/apply.ts'
import { describeChange, isOfVolumes, type SettingChange } from '../bmc/settings/plan.ts'
import { describeError, InputError, OperatorError } from '../common/errors.ts'
import type { Store } from '../store/store.ts'
import { type OperationRequest, planOperation } from './create.ts'
import { listUnder, summarizeFindings } from './failure-list.ts'
import { refuseSecondInstall } from './install.ts'

export interface ConfigurePlan {
  /** Of every machine that was named. */
  differences: { name: string; changes: string[]; error?: string }[]
  /** Those that differ, and the operation for just them. */
  machines: Machine[]
  operation: MachineOperation
  /** Set if a machine has an error. It is an InputError unless asking again could help. */
  refusal?: OperatorError
}

/** A new volume wipes its drives, as a deletion does. Where a system may be on them, only a repave has the guards. */
export function requireMayChangeVolumes(machine: Machine, changes: SettingChange[], mayDelete = false): void {
  const { metadata, status } = machine
  if (!changes.some(isOfVolumes)) return
  if (status?.node ?? status?.installedAt ?? installedSystemOf(status)) {
    throw new InputError('cannot-configure', 'it is installed, so its volumes are changed only along with a wipe', {
      hint: `run "metalman machine repave ${metadata.name}"`,
    })
  }
  if (mayDelete || !changes.some(({ kind }) => kind === 'delete-volume')) return
  throw new InputError('cannot-configure', 'a volume would be deleted', {
    hint: 'if you mean that, add --delete-volumes',
  })
}

/** Reads the BMCs, and changes nothing. */
export async function planConfiguration(
  store: Store,
  request: Omit<OperationRequest, 'kind'>,
  options: EachBmcOptions<SettingChange[]>,
): Promise<ConfigurePlan> {
  const { machines: named, operation } = await planOperation(store, { ...request, kind: 'HostConfigure' })
  await refuseSecondInstall(store, named)
  const declaring = named.filter((machine) => specOf(machine).hardware)
  if (declaring.length === 0) {
    throw new InputError('nothing-to-change', 'no hardware settings are declared', {
      hint: 'set spec.hardware, on the machine or its profile',
    })
  }
  const results = await onEachBmc(
    store,
    declaring,
    options,
    async (bmc, { machine }) => (await compareSettings(bmc, specOf(machine).hardware ?? {})).changes,
  )
  options.signal.throwIfAborted()
  const errors: unknown[] = results.flatMap((result) => ('error' in result ? [result.error] : []))
  const differences = declaring.map((machine, index) => {
    const [{ name }, result] = [machine.metadata, results[index]]
    if (!result || 'error' in result) return { name, changes: [], error: describeError(result?.error) }
    const changes = result.value.map(describeChange)
    try {
      requireMayChangeVolumes(machine, result.value, request.parameters?.deleteVolumes)
      return { name, changes }
    } catch (error) {
      if (!(error instanceof OperatorError)) throw error
      errors.push(error)
      return { name, changes, error: describeError(error) }
    }
  })
  const machines = declaring.filter((_machine, index) => differences[index]?.changes[0])
  if (operation.status) operation.status.targets = machines.map(wipeTarget)
  const faults = differences.flatMap(({ name, error }) => (error ? { name, text: error } : []))
  const Refusal = errors.every((error) => error instanceof InputError) ? InputError : OperatorError
  const refusal =
    faults[0] && new Refusal('cannot-configure', listUnder('nothing was changed', summarizeFindings(faults)))
  return { differences, machines, operation, refusal }
}
