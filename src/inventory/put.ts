import { isDeepStrictEqual } from 'node:util'
import type { Resource } from '../api/resource.ts'
import { asJson } from '../common/json.ts'
import type { Change, Store } from '../store/store.ts'
import { type MachineEdit, refuseHardwareMixUps } from './hardware-edits.ts'
import { orphanedSecrets } from './owned-secrets.ts'

export type Outcome = 'created' | 'configured' | 'unchanged'

/** A resource as it should be, and as it was read. */
export interface Put {
  wanted: Resource
  current: Resource | undefined
}

export interface Written<R extends Resource = Resource> {
  outcome: Outcome
  resource: R
}

/** What a user writes of a resource, without what the store and the controllers add. */
function authored(resource: Resource): unknown {
  const { status, metadata, ...content } = resource as Resource & { status?: unknown }
  const { name, namespace, labels = {}, annotations = {} } = metadata
  // Kubernetes gives that type to a Secret that has none.
  const type = resource.kind === 'Secret' ? (resource.type ?? 'Opaque') : undefined
  return asJson({ ...content, type, metadata: { name, namespace, labels, annotations } })
}

export function outcomeOf({ wanted, current }: Put): Outcome {
  if (!current) return 'created'
  return isDeepStrictEqual(authored(wanted), authored(current)) ? 'unchanged' : 'configured'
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
export async function putAll(store: Store, puts: Put[], options: { dryRun?: boolean }): Promise<Written[]> {
  const edits = puts.filter((put): put is Put & MachineEdit => put.wanted.kind === 'Machine')
  await refuseHardwareMixUps(store, edits)
  const before = puts.flatMap(({ current }) => (current?.kind === 'Machine' ? [current] : []))
  const after = puts.map(({ wanted }) => wanted)
  const stored = await store.commit([...puts.map(changeFor), ...(await orphanedSecrets(store, before, after))], options)
  return puts.map((put, index) => ({ outcome: outcomeOf(put), resource: stored[index] ?? put.wanted }))
}
