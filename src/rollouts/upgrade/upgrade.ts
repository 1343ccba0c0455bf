// An upgrade as a whole: which nodes, in place or by repaving, and what the store says afterwards.
import type { Cluster } from '../../api/cluster-schema.ts'
import type { MachinePool } from '../../api/pool-schema.ts'
import { UPGRADE } from '../../api/requests.ts'
import { backUpForUpgrade } from '../../cluster/backups/backups.ts'
import { requireBundledImages } from '../../cluster/needs.ts'
import { InputError } from '../../common/errors.ts'
import { annotate } from '../../inventory/annotate.ts'
import type { Kube } from '../../kube/client.ts'
import type { KubeNode } from '../../kube/objects.ts'
import type { Store } from '../../store/store.ts'
import { managedDefaults, rolloutDefaults } from '../defaults.ts'
import type { DrainOptions } from '../drain-step.ts'
import { observerOf, readThroughOutage, type RolloutOptions } from '../session.ts'
import type { ImageSources } from './builds.ts'
import { upgradeInPlace, type UpgradeOptions, type UpgradeResult } from './in-place.ts'
import { followVersions, nodesOfPool } from './managed.ts'
import { examine, type UpgradePlan, type UpgradeRequest } from './plan.ts'
import { planRepave, repaveCluster } from './repave.ts'

export interface Managed {
  store: Store
  cluster: Cluster
  /** Picks its machines, and gives the default of `maxUnavailable`. */
  pool?: MachinePool
}

export interface ClusterUpgradeRequest extends UpgradeRequest {
  /** The store's Cluster gives the default options, and the versions in the store follow the upgrade. */
  managed?: Managed
  /** Narrows the workers, and the machines to repave. The control planes are still upgraded in place. */
  isPicked?: (node: KubeNode) => boolean
  /** Wipes the machines and installs this disk image. Needs `managed`. */
  image?: string
  /** For telling whether a machine that was installed from `image` has its present build. */
  imageSources?: ImageSources
}

export function checkPool({ cluster, pool }: Managed): void {
  if (!pool || pool.spec.clusterRef.name === cluster.metadata.name) return
  throw new InputError('bad-usage', `pool "${pool.metadata.name}" is of cluster "${pool.spec.clusterRef.name}"`, {
    hint: 'leave --cluster out',
  })
}

async function resolveRequest(request: ClusterUpgradeRequest): Promise<UpgradeRequest> {
  const { version, managed, image, isChosen = () => true } = request
  let { isPicked = () => true } = request
  if (image !== undefined && !managed) throw new InputError('bad-usage', 'image needs managed, for its machines')
  if (managed?.pool) {
    checkPool(managed)
    if (request.isChosen ?? request.isPicked) throw new InputError('bad-usage', 'a pool takes no isChosen or isPicked')
    const nodes = nodesOfPool(managed.pool, await managed.store.list('Machine'))
    isPicked = ({ metadata }) => nodes.includes(metadata?.name ?? '')
  }
  return {
    version,
    refusesDowngrade: request.refusesDowngrade,
    maxUnavailable: request.maxUnavailable ?? managed?.pool?.spec.maxUnavailable,
    isChosen: (node, isPlane) => isChosen(node, isPlane) && ((isPlane && image === undefined) || isPicked(node)),
  }
}

/** Changes nothing. Fails with `version-skew`, `control-plane-behind`, `not-kubeadm` or `unhealthy`. */
export async function planUpgrade(
  kube: Kube,
  given: ClusterUpgradeRequest,
  overrides: RolloutOptions & DrainOptions = {},
): Promise<UpgradePlan> {
  const { managed, image } = given
  const [request, options] = [await resolveRequest(given), { ...rolloutDefaults(managed?.cluster), ...overrides }]
  if (!managed || image === undefined) return (await examine(kube, request, options)).plan
  const repave = { ...request, image, imageSources: given.imageSources, cluster: managed.cluster }
  const {
    image: _image,
    chosen: _chosen,
    stale: _stale,
    ...plan
  } = await planRepave(managed.store, kube, repave, options)
  return plan
}

/** Resumes an upgrade to the same version that was cut short. Fails as `planUpgrade`, or with `rollout-failed`. */
export async function upgradeCluster(
  kube: Kube,
  given: ClusterUpgradeRequest,
  overrides: UpgradeOptions,
): Promise<UpgradeResult> {
  const { managed, image } = given
  const request = await resolveRequest(given)
  if (!managed) return upgradeInPlace(kube, request, overrides)
  const { store, cluster, pool } = managed
  const source = overrides.source ?? cluster.spec.binaries?.source
  const beforeStart: UpgradeOptions['beforeStart'] = async ({ version, architectures, needsBackup }) => {
    const [{ signal, onNote }, { cacheDir }] = [observerOf(overrides), overrides]
    for (const architecture of architectures)
      await requireBundledImages(store, cluster, { version, architecture }, { cacheDir, signal })
    if (!needsBackup || overrides.skipBackup) return
    const outcome = await backUpForUpgrade(store, cluster, signal)
    onNote?.(outcome)
  }
  const options = {
    ...managedDefaults(store, cluster),
    ...overrides,
    source,
    isOffline: cluster.spec.offline,
    beforeStart,
  }
  const { imageSources = { cacheDir: options.cacheDir } } = given
  const result = await (image === undefined
    ? upgradeInPlace(kube, request, options)
    : repaveCluster(store, kube, { ...request, image, imageSources, cluster }, options))
  if (image === undefined) await readThroughOutage(options, () => followVersions(store, kube, cluster, result.version))
  if (pool) await annotate(store, pool, { [UPGRADE.release]: result.version })
  return result
}
