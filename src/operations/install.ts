import { requireUnlocked } from '../api/identity.ts'
import { isInstalled } from '../api/install.ts'
import { diskImageOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { isFinished, wipeTarget } from '../api/operation.ts'
import type { MachineOperation, OperationStatus } from '../api/operation-schema.ts'
import { API_VERSION, siteOf } from '../api/resource.ts'
import { InputError, OperatorError } from '../common/errors.ts'
import { installsUnderWay } from '../install/under-way.ts'
import { retryOnConflict } from '../store/modify.ts'
import type { Store } from '../store/store.ts'

export function requireImage(machine: Pick<Machine, 'metadata' | 'spec'>): void {
  if (diskImageOf(machine) !== undefined) return
  const { name } = machine.metadata
  throw new InputError('no-disk-image', `machine "${name}" has no image to install`, { hint: 'give one with --image' })
}

/** An install covers the machines that the operator saw, and none that gets their name or label before it starts. */
export function fixedTargets(machines: Machine[], site: string): OperationStatus {
  return { phase: 'Pending', site, targets: machines.map(wipeTarget) }
}

function refuseIfDeleted({ metadata }: Machine): void {
  if (!metadata.deletionTimestamp) return
  throw new OperatorError('being-deleted', `machine "${metadata.name}" is being deleted`, {
    hint: `wait for that with "metalman machine wait ${metadata.name} --for delete", and register it again`,
  })
}

/** Two installs in a row would wipe the first one's work. */
export async function refuseSecondInstall(store: Store, machines: Machine[]): Promise<void> {
  machines.forEach(refuseIfDeleted)
  machines.forEach(requireUnlocked)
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
    refuseIfDeleted(machine)
    const running = (await installsUnderWay(store, [machine])).get(name)
    const { status: latest = {} } = (await store.get('Machine', name)) ?? {}
    const { install, installedAt } = latest
    if (running) return running
    if (isInstalled(latest)) return undefined
    if (installedAt !== undefined) {
      throw new OperatorError(
        'install-failed',
        `machine "${name}" was installed before, and its last install failed: ${install?.message ?? 'cancelled'}`,
        {
          hint: `to wipe it and install again, run "metalman machine repave ${name}"`,
        },
      )
    }
    requireUnlocked(machine)
    // One name per machine, so that two commands that race make one operation.
    const metadata = {
      name: `provision-${name.slice(0, 30).replace(/[.-]+$/, '')}-${machine.metadata.uid?.slice(0, 8)}`,
    }
    const failed = await store.get('MachineOperation', metadata.name)
    if (failed && !isFinished(failed)) return failed
    if (failed) await store.commit([{ action: 'delete', resource: failed }])
    const spec = { operationKind: 'HostReplace', machineRef: name, firstInstall: true } as const
    const status = fixedTargets([machine], siteOf(machine))
    const resource: MachineOperation = { apiVersion: API_VERSION, kind: 'MachineOperation', metadata, spec, status }
    return (await store.commit([{ action: 'create', resource }]))[0] as MachineOperation
  })
}
