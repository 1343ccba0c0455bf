import type { Machine } from '../../api/machine-schema.ts'
import { isFinished, selectsMachine } from '../../api/operation.ts'
import type { MachineOperation } from '../../api/operation-schema.ts'
import { API_VERSION } from '../../api/resource.ts'
import { InputError, OperatorError } from '../../common/errors.ts'
import { retryOnConflict } from '../../store/modify.ts'
import type { Store } from '../../store/store.ts'

export function requireImage({ metadata: { name }, spec }: Pick<Machine, 'metadata' | 'spec'>): void {
  if (spec.host.netboot.image !== undefined) return
  throw new InputError('no-disk-image', `machine "${name}" has no image to install`, { hint: 'give one with --image' })
}

/** The unfinished installs, by the machines that they have yet to finish. */
export async function installsUnderWay(store: Store, machines: Machine[]): Promise<Map<string, MachineOperation>> {
  const found = new Map<string, MachineOperation>()
  const names = new Set(machines.map(({ metadata }) => metadata.name))
  for (const operation of await store.list('MachineOperation')) {
    if (operation.spec.operationKind !== 'HostReplace' || isFinished(operation)) continue
    const covered =
      operation.status?.targets?.filter((status) => !isFinished({ status })).map(({ machineRef }) => machineRef) ??
      machines.filter((machine) => selectsMachine(operation, machine)).map(({ metadata }) => metadata.name)
    for (const name of covered) if (names.has(name)) found.set(name, operation)
  }
  return found
}

/** Two installs in a row would wipe the first one's work. */
export async function refuseSecondInstall(store: Store, machines: Machine[]): Promise<void> {
  for (const [name, { metadata }] of await installsUnderWay(store, machines)) {
    throw new OperatorError(
      'install-under-way',
      `operation "${metadata.name}" is already installing machine "${name}"`,
      {
        hint: `follow it with "metalman operation wait ${metadata.name}", or cancel it with "operation delete"`,
      },
    )
  }
}

/**
 * Asks for a machine's first install, and is safe to repeat: gives the operation that is under way, or undefined if the
 * machine is installed. Only an attempt that never finished writing the disk is made again.
 */
export function provisionOnce(store: Store, name: string): Promise<MachineOperation | undefined> {
  return retryOnConflict(async () => {
    const machine = await store.get('Machine', name)
    if (!machine) throw new InputError('no-such-machine', `machine "${name}" was deleted meanwhile`)
    const running = (await installsUnderWay(store, [machine])).get(name)
    const { install, installedAt } = (await store.get('Machine', name))?.status ?? {}
    if (running) return running
    if (install?.stage === 'Done') return undefined
    if (installedAt !== undefined) {
      throw new OperatorError(
        'install-failed',
        `machine "${name}" was installed before, and its last install failed: ${install?.message}`,
        {
          hint: `to wipe it and install again, run "metalman machine repave ${name}"`,
        },
      )
    }
    // One name per machine, so that two commands that race make one operation.
    const metadata = {
      name: `provision-${name.slice(0, 30).replace(/[.-]+$/, '')}-${machine.metadata.uid?.slice(0, 8)}`,
    }
    const failed = await store.get('MachineOperation', metadata.name)
    if (failed && !isFinished(failed)) return failed
    if (failed) await store.commit([{ action: 'delete', resource: failed }])
    const spec = { operationKind: 'HostReplace', machineRef: name } as const
    const resource: MachineOperation = { apiVersion: API_VERSION, kind: 'MachineOperation', metadata, spec }
    return (await store.commit([{ action: 'create', resource }]))[0] as MachineOperation
  })
}
