import type { Cluster } from '../api/cluster-schema.ts'
import type { Machine } from '../api/machine-schema.ts'
import { liveHolder } from '../cluster/control-plane-lock.ts'
import { parseDuration } from '../common/duration.ts'
import { InputError } from '../common/errors.ts'
import { isObject } from '../common/json.ts'
import type { KubePod } from '../kube/objects.ts'
import { parseKubernetesYaml } from '../kube/parse.ts'
import type { Store } from '../store/store.ts'
import { type TaskPodOptions, withPatch } from './task-pod.ts'
import type { RolloutOptions } from './session.ts'
import { withdrawInstalls } from './upgrade/installs.ts'
import { machinesOf } from './upgrade/managed.ts'

export function parsePodPatch(text: string, origin: string): TaskPodOptions['patchPod'] {
  const [patch, ...more] = parseKubernetesYaml(text, origin)
  const fields = ['apiVersion', 'kind', 'metadata', 'spec']
  if (isObject(patch) && more.length === 0 && Object.keys(patch).every((key) => fields.includes(key))) {
    return (pod) => withPatch(pod, patch) as KubePod
  }
  throw new InputError('bad-manifest', `${origin} is not a part of a Pod`, {
    hint: 'give one mapping, with metadata or spec',
  })
}

/** What the Cluster's `spec.rollouts` says. */
export function rolloutDefaults(cluster: Cluster | undefined): RolloutOptions {
  const { image, podPatch, minReady, allowOutage } = cluster?.spec.rollouts ?? {}
  const patchPod = podPatch
    ? parsePodPatch(podPatch, `rollouts.podPatch of cluster "${cluster?.metadata.name}"`)
    : undefined
  return { installer: { image, patchPod }, minReadyMs: minReady ? parseDuration(minReady) : undefined, allowOutage }
}

/** For a cluster of the store, whose control planes serve-pxe changes too. */
export function managedDefaults(store: Store, cluster: Cluster): RolloutOptions {
  const lockedBy = async (): Promise<string | undefined> =>
    (await liveHolder(store, await store.get('Cluster', cluster.metadata.name)))?.metadata.name
  const machines = async (): Promise<Map<string, Machine>> =>
    machinesOf(cluster.metadata.name, await store.list('Machine'))
  return { ...rolloutDefaults(cluster), lockedBy, machines, withdraw: (note) => withdrawInstalls(store, cluster, note) }
}
