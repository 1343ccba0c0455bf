// The installs that a set of manifests asks for.
import { clusterNameOf, PROVISION_ANNOTATION, roleOf } from '../api/cluster.ts'
import { diskImageOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { isFinished, operationSite } from '../api/operation.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import { describeError, hasCode, InputError, OperatorError, TimeoutError } from '../common/errors.ts'
import { listProblems, type Manifest } from '../inventory/manifest/read.ts'
import type { Store } from '../store/store.ts'
import { type Snapshot, type WatchOptions, watchUntil } from '../store/watch-until.ts'
import { provisionOnce } from './install.ts'
import { listUnder } from './progress.ts'
import { unsuccessfulTargets, watchServer } from './wait.ts'

export interface Requested {
  operations: MachineOperation[]
  /** Machines that will not be installed again by themselves, each with the reason. */
  refusals: string[]
}

/** Control planes first. Throws, before anything is applied, if one of them cannot be installed. */
export async function machinesToProvision(store: Store, manifests: Manifest[], all: boolean): Promise<Machine[]> {
  const applied = manifests.filter(({ resource }) => resource.kind === 'Cluster').map(({ resource }) => resource)
  const clusters = new Set([...applied, ...(await store.list('Cluster'))].map(({ metadata }) => metadata.name))
  const [machines, faults]: [Machine[], string[]] = [[], []]
  for (const { resource, place, hasRun } of manifests) {
    if (resource.kind !== 'Machine') continue
    const { name, annotations = {} } = resource.metadata
    const [word = 'false', cluster] = [annotations[PROVISION_ANNOTATION], clusterNameOf(resource)]
    const refuse = (fault: string): unknown => faults.push(`${place}: machine "${name}" ${fault}`)
    const hasImage = diskImageOf(resource) !== undefined
    if (!/^(?:true|false)$/i.test(word)) refuse(`has ${PROVISION_ANNOTATION}, which must be "true" or "false"`)
    if (!/^true$/i.test(word) && !(all && hasImage)) continue
    if (!hasImage) refuse('has no image to install')
    if (cluster !== undefined && !clusters.has(cluster)) refuse(`names cluster "${cluster}", which does not exist`)
    // An export that is applied to another store would otherwise wipe a running server.
    if (hasRun && !(await store.get('Machine', name))) refuse('was installed, by its status; remove that to wipe it')
    machines.push(resource)
  }
  if (faults.length > 0) throw new InputError('invalid-manifest', listProblems(faults))
  return machines.toSorted((a, b) => Number(roleOf(a) === 'worker') - Number(roleOf(b) === 'worker'))
}

export async function provisionAll(store: Store, machines: Machine[]): Promise<Requested> {
  const requested: Requested = { operations: [], refusals: [] }
  for (const { metadata } of machines) {
    try {
      const operation = await provisionOnce(store, metadata.name)
      if (operation) requested.operations.push(operation)
    } catch (error) {
      if (!hasCode(error, 'install-failed')) throw error
      requested.refusals.push(describeError(error))
    }
  }
  return requested
}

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

/** Resolves once all have succeeded. Fails with `operation-failed`, or with a TimeoutError. */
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
    return open.every((operation) => isStranded(operation, latest, present)) || undefined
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
  const lines = latest.flatMap(unfinishedLines)
  if (lines.length > 0)
    throw new OperatorError('operation-failed', listUnder('not all succeeded', lines), { hint: hint() })
}
