import type { Machine } from '../api/machine-schema.ts'
import { retryOnConflict } from './modify.ts'
import { serverRecordName } from './servers.ts'
import type { Store } from './store.ts'

/** Every packet asks, and a name that is joined anew is slow to look up. */
const names = new WeakMap<object, string>()

/** By uid: a machine that is made anew under the same name has no past. */
export function timelineName({ metadata }: Machine): string {
  let name = names.get(metadata)
  if (!name) names.set(metadata, (name = `machine-${metadata.uid}`))
  return name
}

export function unknownTimelineName(site: string): string {
  return `strangers-${serverRecordName(site)}`
}

export function deleteTimeline(store: Store, machine: Machine): Promise<void> {
  return retryOnConflict(async () => {
    const resource = await store.get('Timeline', timelineName(machine))
    if (resource) await store.commit([{ action: 'delete', resource }])
  })
}
