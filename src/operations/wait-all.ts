// Waits for several operations at once.
import { clusterNameOf, roleOf } from '../api/cluster.ts'
import type { Machine } from '../api/machine-schema.ts'
import { isAtHalt, isFinished, operationSite } from '../api/operation.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import { OperatorError, TimeoutError } from '../common/errors.ts'
import type { Store } from '../store/store.ts'
import { type Snapshot, type WatchOptions, watchUntil } from '../store/watch-until.ts'
import { listUnder } from './progress.ts'
import { assertNotHalted, unsuccessfulTargets, watchServer } from './wait.ts'

/** A worker that waits for a cluster whose control planes have all failed is waiting for the operator. */
function isStranded(
  { spec }: MachineOperation,
  all: MachineOperation[],
  present: Snapshot<'Machine' | 'Cluster'>,
): boolean {
  const machine = present.Machine.get(spec.machineRef ?? '')
  const cluster = machine && clusterNameOf(machine)
  const planes = all.filter((operation) => {
    const other = present.Machine.get(operation.spec.machineRef ?? '')
    return other && clusterNameOf(other) === cluster && roleOf(other) === 'control-plane'
  })
  const { initializedAt, info } = present.Cluster.get(cluster ?? '')?.status ?? {}
  return planes.length > 0 && planes.every(isFinished) && !initializedAt && !info
}

function unfinishedLines(operation: MachineOperation): string[] {
  const { metadata, status } = operation
  if (status?.phase === 'Complete') return []
  const lines = unsuccessfulTargets(operation)
  return lines.length > 0 ? lines : [`operation ${metadata.name}: ${status?.message ?? 'Pending'}`]
}

/** Resolves once all have succeeded. Fails with `halted`, `operation-failed` or with a TimeoutError. */
export async function waitForOperations(
  store: Store,
  operations: MachineOperation[],
  options: WatchOptions & { onProgress: (all: MachineOperation[], machines: Map<string, Machine>) => void },
): Promise<void> {
  let latest = operations
  const servers = new Map<string, AsyncDisposable>()
  const decide = (present: Snapshot<'MachineOperation' | 'Machine' | 'Cluster'>): true | undefined => {
    latest = latest.map((before) => {
      const current = present.MachineOperation.get(before.metadata.name)
      if (current && current.metadata.uid === before.metadata.uid) return current
      return isFinished(before) ? before : { ...before, status: { phase: 'Failed', message: 'it was deleted' } }
    })
    options.onProgress(latest, present.Machine)
    const open = latest.filter((operation) => !isFinished(operation))
    for (const site of open.map((one) => operationSite(one, present.Machine.get(one.spec.machineRef ?? '')))) {
      if (!servers.has(site)) servers.set(site, watchServer(store, site, options.warn))
    }
    return open.every((operation) => isAtHalt(operation) || isStranded(operation, latest, present)) || undefined
  }
  const hint = (): string | undefined =>
    latest.every(isFinished) ? undefined : 'the rest go on; run this again to follow them'
  try {
    await watchUntil(store, ['MachineOperation', 'Machine', 'Cluster'], decide, options)
  } catch (error) {
    if (!(error instanceof TimeoutError)) throw error
    throw new TimeoutError(error.code, listUnder(error.message, latest.flatMap(unfinishedLines)), { hint: hint() })
  } finally {
    for (const server of servers.values()) await server[Symbol.asyncDispose]()
  }
  assertNotHalted(latest)
  const lines = latest.flatMap(unfinishedLines)
  if (lines.length > 0)
    throw new OperatorError('operation-failed', listUnder('not all succeeded', lines), { hint: hint() })
}
