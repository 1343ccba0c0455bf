// Writes what `apply` and `machine import` were given, and asks for the installs that go with it.
import { clusterNameOf, PROVISION_ANNOTATION } from '../api/cluster.ts'
import { diskImageOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import type { MachineOperation, Pace } from '../api/operation-schema.ts'
import { describeError, InputError, type OperatorError } from '../common/errors.ts'
import { applyManifests } from '../inventory/apply.ts'
import { listProblems } from '../inventory/manifest/problems.ts'
import type { Manifest } from '../inventory/manifest/read.ts'
import { withEffectiveSpecs } from '../inventory/profiles.ts'
import type { PutOptions, Written } from '../inventory/put.ts'
import type { Store } from '../store/store.ts'
import { provision } from './provision.ts'
import { Review } from './review.ts'
import { operationWarnings } from './warnings.ts'

export interface Applied {
  written: Written[]
  /** The machines that were asked to be installed, whether they need it or not. */
  asked: Machine[]
  /** The machines that will be wiped. */
  wiped: Machine[]
  /** See `Review`. */
  preview: Store
  installs: MachineOperation[]
  /** Those that were written, and the installs. */
  operations: MachineOperation[]
  refusals: OperatorError[]
  warnings: string[]
}

export interface ApplyOptions {
  dryRun: boolean
  waits: boolean
  pace?: Pace
}

/** By name. Throws, before anything is applied, if one of them cannot be installed. */
async function machinesToProvision(store: Store, manifests: Manifest[], all: boolean): Promise<Set<string>> {
  const applied = manifests.filter(({ resource }) => resource.kind === 'Cluster').map(({ resource }) => resource)
  const clusters = new Set([...applied, ...(await store.list('Cluster'))].map(({ metadata }) => metadata.name))
  const [names, faults] = [new Set<string>(), [] as string[]]
  const effective = await withEffectiveSpecs(
    store,
    manifests.map(({ resource }) => ({ wanted: resource, current: undefined })),
  )
  for (const [index, { place, hasRun }] of manifests.entries()) {
    const resource = effective[index]?.wanted
    if (resource?.kind !== 'Machine') continue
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
    names.add(name)
  }
  if (faults.length > 0) throw new InputError('invalid-manifest', listProblems(faults))
  return names
}

/** `write` stores the resources, with the options that it is given. */
export async function writeAndProvision(
  store: Store,
  write: (options: PutOptions) => Promise<Written[]>,
  isAsked: (machine: Machine) => boolean,
  { dryRun, waits, pace }: ApplyOptions,
): Promise<Applied> {
  const review = new Review(store, { provisions: isAsked })
  const written = await write({ dryRun, review: review.check })
  const resources = written.map(({ resource }) => resource)
  const asked = resources.filter((one) => one.kind === 'Machine').filter(isAsked)
  const { operations: installs, refusals } = await provision(store, dryRun ? [] : asked, pace)
  const all = [...resources, ...installs]
  const warnings = [...review.warnings, ...(await operationWarnings(store, all, { waits }))]
  if (dryRun) warnings.push(...review.refusals.map(describeError))
  const operations = all.filter((one) => one.kind === 'MachineOperation')
  return { written, asked, wiped: review.wiped, preview: review.preview, installs, operations, refusals, warnings }
}

export async function applyAndProvision(
  store: Store,
  manifests: Manifest[],
  options: ApplyOptions & { provision: boolean },
): Promise<Applied> {
  const names = await machinesToProvision(store, manifests, options.provision)
  const isAsked = ({ metadata }: Machine): boolean => names.has(metadata.name)
  return writeAndProvision(store, (how) => applyManifests(store, manifests, how), isAsked, options)
}
