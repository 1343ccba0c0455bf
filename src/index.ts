// The library, as docs/library.md describes it. Everything else under src/ may change with any release.
export { InputError, OperatorError, TimeoutError } from './common/errors.ts'

export type { Config, SpecVersion } from './ignition/config.ts'
export type { Diagnostic, Source } from './ignition/input.ts'
export { type Rendered, type RenderOptions, renderSources } from './ignition/render.ts'
export { type ReadOptions, readSources } from './ignition/sources.ts'
export { serializeConfig } from './ignition/spec/serialize.ts'

export type { Cluster } from './api/cluster-schema.ts'
export type { Lease, Machine } from './api/machine-schema.ts'
export type { MachineOperation } from './api/operation-schema.ts'
export type { MachinePool } from './api/pool-schema.ts'
export type { Kind, Resource, Resources } from './api/resource.ts'
export { applyManifests } from './inventory/apply.ts'
export { type Manifest, readManifests } from './inventory/manifest/read.ts'
export { openStore } from './store/open.ts'
export type { StorePlace } from './store/place.ts'
export type { Change, Store, WatchEvent, WatchListener } from './store/store.ts'

export { type CertificateReport, checkCertificates, type NodeCertificate } from './certs/check.ts'
export { type RenewalRequest, type RenewalResult, renewCertificates } from './certs/renew.ts'
export { connectByKubeconfig } from './kube-api/kubeconfig.ts'
export type { Kube } from './kube-api/client.ts'
export type { NodeReport } from './rollout/engine.ts'
export type { InstallerOptions } from './rollout/installer-pod.ts'
export { abortRollout, type RolloutOptions } from './rollout/session.ts'
export {
  applyStaticPod,
  rollBackStaticPod,
  type StaticPodOptions,
  type StaticPodResult,
} from './static-pods/rollout.ts'
export { type StaticPodStatus, staticPodStatus } from './static-pods/status.ts'
export { upgradeCluster, type UpgradeOptions, type UpgradeResult } from './upgrade/in-place.ts'
export { planUpgrade, type UpgradePlan, type UpgradeRequest } from './upgrade/plan.ts'
