import type { Machine } from '../api/machine-schema.ts'
import { retryOnConflict } from './modify.ts'
import { serverRecordName } from './servers.ts'
import type { Store } from './store.ts'

/** By uid: a machine that is made anew under the same name has no past. */
export function timelineName({ metadata }: Machine): string {
  return `machine-${metadata.uid}`
}

export function strangersName(site: string): string {
  return `strangers-${serverRecordName(site)}`
}

export function deleteTimeline(store: Store, machine: Machine): Promise<void> {
  return retryOnConflict(async () => {
    const resource = await store.get('Timeline', timelineName(machine))
    if (resource) await store.commit([{ action: 'delete', resource }])
  })
}
