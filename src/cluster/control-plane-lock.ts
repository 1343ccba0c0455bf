// One control plane at a time initializes, joins or leaves: etcd takes one change of members at a time.
import type { Cluster, ControlPlaneLock } from '../api/cluster-schema.ts'
import { isOpen } from '../api/install.ts'
import type { Machine } from '../api/machine-schema.ts'
import { retryOnConflict } from '../store/modify.ts'
import type { Store } from '../store/store.ts'
import { requireCluster } from './access.ts'

/** A lock needs no expiry: it is void once the reason for taking it has gone. */
async function isLive(store: Store, { machine: name, machineUid, operationUid }: ControlPlaneLock): Promise<boolean> {
  const holder = await store.get('Machine', name)
  if (holder?.metadata.uid !== machineUid) return false
  if (operationUid === undefined) return holder.metadata.deletionTimestamp !== undefined
  const install = holder.status?.install
  return isOpen(install) && install.operationUid === operationUid && !install.join?.joinedAt
}

/** The other machine that holds the cluster's lock, if one does. */
export async function otherHolder(store: Store, cluster: Cluster, machine: Machine): Promise<string | undefined> {
  const lock = cluster.status?.lock
  return lock && lock.machineUid !== machine.metadata.uid && (await isLive(store, lock)) ? lock.machine : undefined
}

/**
 * For the install of `operationUid`, or without one for the machine's deletion. Safe to repeat.
 * Resolves to the name of the machine that is in the way, or to undefined once the lock is ours.
 */
export function takeLock(
  store: Store,
  clusterName: string,
  machine: Machine,
  operationUid?: string,
): Promise<string | undefined> {
  return retryOnConflict(async () => {
    const cluster = await requireCluster(store, clusterName)
    const holder = await otherHolder(store, cluster, machine)
    if (holder) return holder
    const { name, uid: machineUid = '' } = machine.metadata
    const held = cluster.status?.lock
    if (held?.machineUid === machineUid && held.operationUid === operationUid) return undefined
    const lock = { machine: name, machineUid, operationUid, acquiredAt: new Date().toISOString() }
    await store.commit([{ action: 'update-status', resource: { ...cluster, status: { ...cluster.status, lock } } }])
    return undefined
  })
}

export function releaseLock(store: Store, clusterName: string, machine: Machine): Promise<void> {
  return retryOnConflict(async () => {
    const cluster = await store.get('Cluster', clusterName)
    if (!cluster?.status?.lock || cluster.status.lock.machineUid !== machine.metadata.uid) return
    const status = { ...cluster.status, lock: undefined }
    await store.commit([{ action: 'update-status', resource: { ...cluster, status } }])
  })
}
