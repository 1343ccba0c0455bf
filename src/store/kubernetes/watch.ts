import { ACCEPTED } from '../../api/conditions.ts'
import type { Machine } from '../../api/machine-schema.ts'
import type { Kind, Resources } from '../../api/resource.ts'
import { followObjects } from '../../kube/follow.ts'
import type { WatchListener } from '../store.ts'
import { asStoreFailure } from './failures.ts'
import { pathOf } from './places.ts'
import { type ApiObject, decode } from './wire.ts'
import type { Api } from './write.ts'

/** managedFields are most of an object. Only their record of when a machine got its NICs is of use. */
export function trim(object: ApiObject): ApiObject {
  const { managedFields = [], ...metadata } = object.metadata ?? {}
  const ofNics = managedFields.filter(({ fieldsV1 }) => JSON.stringify(fieldsV1)?.includes('"f:dhcpLeases"'))
  return { ...object, metadata: { ...metadata, managedFields: ofNics.map(({ time }) => ({ time })) } }
}

/** Of two machines that clash, the first to be delivered is served. Every replica must pick the same, at any time. */
function seniority({ metadata = {}, status }: ApiObject): string {
  const isRefused = (status as Machine['status'])?.conditions?.some(({ type }) => type === ACCEPTED)
  const { creationTimestamp, managedFields, resourceVersion = '' } = metadata
  const since = managedFields?.[0]?.time ?? creationTimestamp
  return `${isRefused ? 1 : 0} ${since} ${creationTimestamp} ${resourceVersion.padStart(20)}`
}

const order = (one: ApiObject, other: ApiObject): number => (seniority(one) < seniority(other) ? -1 : 1)

export function watch<K extends Kind>(api: Api, kind: K, listener: WatchListener<Resources[K]>): Promise<Disposable> {
  const delivered = new Map<string | undefined, Resources[K]>()
  let state: 'opening' | 'healthy' | 'failing' = 'opening'

  function onEvent(type: 'put' | 'delete', object: ApiObject): void {
    const name = object.metadata?.name
    const [before, resource] = [delivered.get(name), type === 'put' ? decode(kind, object) : undefined]
    if (resource) {
      delivered.set(name, resource)
      listener.onEvent({ type: 'put', resource })
    } else if (before) {
      delivered.delete(name)
      listener.onEvent({ type: 'delete', resource: before })
    }
  }

  return new Promise((resolve, reject) => {
    function onHealth(error: unknown): void {
      const before = state
      state = error === undefined ? 'healthy' : 'failing'
      if (before !== 'opening') return before === state ? undefined : listener.onHealth?.(asStoreFailure(error))
      if (error === undefined) return resolve(following)
      following[Symbol.dispose]()
      reject(asStoreFailure(error))
    }
    const collection = { path: pathOf(api.namespace, kind), trim, order }
    const following = followObjects(async () => api.kube, collection, { onEvent, onHealth })
  })
}
