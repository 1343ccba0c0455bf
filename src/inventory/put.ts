import { isDeepStrictEqual } from 'node:util'
import type { Machine } from '../api/machine-schema.ts'
import type { Resource } from '../api/resource.ts'
import { asJson } from '../common/json.ts'
import type { Change, Store } from '../store/store.ts'
import { type MachineEdit, refuseHardwareMixUps } from './hardware-edits.ts'
import { orphanedSecrets } from './owned-secrets.ts'
import { withEffectiveSpecs } from './profiles.ts'

export type Outcome = 'created' | 'configured' | 'unchanged'

/** A resource as it should be, and as it was read. */
export interface Put {
  wanted: Resource
  current: Resource | undefined
}

export interface Written<R extends Resource = Resource> {
  outcome: Outcome
  resource: R
  /** The writes that made it: its own, and for a machine those of its Secrets. */
  puts: Put[]
}

export interface PutOptions {
  dryRun?: boolean
  /** Sees what is about to be written, and the machines that it changes by their profile. May throw to refuse. */
  review?: (puts: Put[], bystanders: Put[]) => Promise<void>
}

/** What a user writes of a resource, without what the store and the controllers add. */
function authored(resource: Resource): unknown {
  const { status, effectiveSpec, metadata, ...content } = resource as Resource &
    Record<'status' | 'effectiveSpec', unknown>
  const { name, namespace, labels = {}, annotations = {} } = metadata
  // Kubernetes gives that type to a Secret that has none.
  const type = resource.kind === 'Secret' ? (resource.type ?? 'Opaque') : undefined
  return asJson({ ...content, type, metadata: { name, namespace, labels, annotations } })
}

export function outcomeOf({ wanted, current }: Put): Outcome {
  if (!current) return 'created'
  return isDeepStrictEqual(authored(wanted), authored(current)) ? 'unchanged' : 'configured'
}

/** The machines among `puts`, each with the uid and the status that it keeps. */
export function machinesAfter(puts: Put[]): Machine[] {
  return puts.flatMap(({ wanted, current }) => {
    if (wanted.kind !== 'Machine') return []
    if (current?.kind !== 'Machine') return wanted
    const { uid, deletionTimestamp } = current.metadata
    return { ...wanted, metadata: { ...wanted.metadata, uid, deletionTimestamp }, status: current.status }
  })
}

function changeFor(put: Put): Change {
  const { wanted, current } = put
  if (!current) return { action: 'create', resource: wanted }
  // Writing what is there changes nothing, but still fails if someone else has written since it was read.
  if (outcomeOf(put) === 'unchanged') return { action: 'update', resource: current }
  const { resourceVersion, finalizers } = current.metadata
  const metadata = { ...wanted.metadata, resourceVersion, finalizers }
  return { action: 'update', resource: { ...wanted, metadata } }
}

/** Writes all or nothing, and answers in the order asked. Meant to run inside `retryOnConflict`. */
export async function putAll(store: Store, puts: Put[], options: PutOptions): Promise<Written[]> {
  const effective = await withEffectiveSpecs(store, puts)
  const edits = effective.filter((put): put is Put & MachineEdit => put.wanted.kind === 'Machine')
  await refuseHardwareMixUps(store, edits)
  await options.review?.(effective.slice(0, puts.length), effective.slice(puts.length))
  const before = puts.flatMap(({ current }) => (current?.kind === 'Machine' ? [current] : []))
  const after = puts.map(({ wanted }) => wanted)
  const stored = await store.commit([...puts.map(changeFor), ...(await orphanedSecrets(store, before, after))], options)
  return puts.map((put, index) => ({ outcome: outcomeOf(put), resource: stored[index] ?? put.wanted, puts: [put] }))
}
