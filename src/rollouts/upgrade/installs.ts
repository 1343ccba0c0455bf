// The installs that an upgrade asks serve-pxe for.
import { clusterNameOf, controlPlaneOf, versionFor } from '../../api/cluster.ts'
import type { Cluster } from '../../api/cluster-schema.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { fixedTargets, isFinished, wasStopped } from '../../api/operation.ts'
import type { MachineOperation } from '../../api/operation-schema.ts'
import { siteOf } from '../../api/resource.ts'
import { requireCluster } from '../../cluster/access.ts'
import { OperatorError } from '../../common/errors.ts'
import { workingFolder } from '../../common/user-files.ts'
import { updateMachines } from '../../inventory/edit.ts'
import { cancelOperations, withdrawFromHalted } from '../../operations/control.ts'
import { createOperation, planOperation } from '../../operations/create.ts'
import { refuseSecondInstall } from '../../operations/install.ts'
import { modify } from '../../store/modify.ts'
import type { Store } from '../../store/store.ts'

/** Names the cluster whose upgrade made the operation. */
const ROLLOUT_ANNOTATION = 'metalman.dev/upgrade-of'

export async function requestInstall(
  store: Store,
  shown: Machine,
  plan: { image: string; version: string },
  name: string,
): Promise<void> {
  const machine = await store.get('Machine', shown.metadata.name)
  if (!machine || machine.metadata.uid !== shown.metadata.uid) {
    throw new OperatorError('replaced', 'its machine was deleted')
  }
  const target = { names: [machine.metadata.name] }
  const cluster = await requireCluster(store, clusterNameOf(machine) ?? '')
  await refuseSecondInstall(store, [machine])
  await updateMachines(store, target, { image: plan.image }, { baseDir: workingFolder() })
  await modify(store, { kind: 'Machine', key: machine.metadata.name, part: 'spec' }, (current) => {
    if (versionFor(current, cluster) !== plan.version) (current.spec.kubernetes ??= {}).version = plan.version
  })
  const { operation } = await planOperation(store, { kind: 'HostReplace', target, name })
  operation.metadata.annotations = { [ROLLOUT_ANNOTATION]: cluster.metadata.name }
  // The server that the plan showed, which may be hours old.
  operation.status = fixedTargets([shown], siteOf(machine))
  await withdrawFromHalted(store, [machine])
  await createOperation(store, operation)
}

/** Once its power is cut, or its etcd member may be gone, a machine is worse off if its install stops. */
async function isPastReturn(store: Store, { status }: MachineOperation): Promise<boolean> {
  const [target] = status?.targets ?? []
  const machine = target && (await store.get('Machine', target.machineRef))
  if (!machine) return false
  return wasStopped(target) || (target.stage === 'WaitingOff' && controlPlaneOf(machine) !== undefined)
}

/** Gives the names of the operations that it has cancelled. */
export async function withdrawInstalls(
  store: Store,
  cluster: Cluster,
  note: (text: string) => void,
): Promise<string[]> {
  const cancelled: string[] = []
  for (const operation of await store.list('MachineOperation')) {
    const { name, annotations } = operation.metadata
    if (isFinished(operation) || annotations?.[ROLLOUT_ANNOTATION] !== cluster.metadata.name) continue
    if (await isPastReturn(store, operation)) {
      note(`the install of ${operation.spec.machineRef} has begun and goes on; "operation cancel ${name}" stops it`)
      continue
    }
    await cancelOperations(store, [operation])
    cancelled.push(name)
  }
  return cancelled
}
