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
export type { Kind, Resource, Resources } from './api/resource.ts'
export { applyManifests } from './inventory/apply.ts'
export { type Manifest, readManifests } from './inventory/manifest/read.ts'
export { openStore } from './store/open.ts'
export type { Change, Store, WatchEvent, WatchListener } from './store/store.ts'
