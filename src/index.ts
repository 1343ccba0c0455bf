// The library, as docs/library.md describes it. Everything else under src/ may change with any release.
export { InputError, OperatorError, TimeoutError } from './common/public-errors.ts'

export type { Config, SpecVersion } from './ignition/config.ts'
export type { Diagnostic, Source } from './ignition/input.ts'
export { type Rendered, type RenderOptions, renderSources } from './ignition/render.ts'
export { type ReadOptions, readSources } from './ignition/sources.ts'
export { serializeConfig } from './ignition/spec/serialize.ts'

export type { Cluster } from './api/cluster-schema.ts'
export type { Erasure } from './api/erasure-schema.ts'
export type { BootNic, BootNic as Lease, Machine, MachineProfile } from './api/machine-schema.ts'
export type { MachineOperation } from './api/operation-schema.ts'
export type { MachinePool } from './api/pool-schema.ts'
export type { Kind, Resource, Resources } from './api/resource.ts'
export { applyManifests } from './inventory/apply.ts'
export { type Manifest, readManifests } from './inventory/manifest/read.ts'
export { openStore } from './store/open.ts'
export type { StorePlace } from './store/place.ts'
export type { Change, Store, WatchEvent, WatchListener } from './store/store.ts'

export { type CertificateReport, checkCertificates, type NodeCertificate } from './rollouts/certs/check.ts'
export { type RenewalRequest, type RenewalResult, renewCertificates } from './rollouts/certs/renew.ts'
export { connectToCluster } from './cluster/access.ts'
export { connectByKubeconfig } from './kube/kubeconfig.ts'
export type { Kube } from './kube/client.ts'
export type { NodeReport } from './rollouts/engine.ts'
export type { TaskPodOptions, TaskPodOptions as InstallerOptions } from './rollouts/task-pod.ts'
export { abortRollout, type RolloutOptions } from './rollouts/session.ts'
export { applyStaticPod, rollBackStaticPod, type StaticPodResult } from './rollouts/static-pods/rollout.ts'
export { deleteStaticPod } from './rollouts/static-pods/delete.ts'
export type { StaticPodOptions } from './rollouts/static-pods/job.ts'
export { type StaticPodStatus, staticPodStatus } from './rollouts/static-pods/status.ts'
export type { UpgradeOptions, UpgradeResult } from './rollouts/upgrade/in-place.ts'
export type { UpgradePlan } from './rollouts/upgrade/plan.ts'
export {
  type ClusterUpgradeRequest as UpgradeRequest,
  planUpgrade,
  upgradeCluster,
} from './rollouts/upgrade/upgrade.ts'
