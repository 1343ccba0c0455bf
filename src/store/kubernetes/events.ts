import { hostname } from 'node:os'
import { API_VERSION } from '../../api/resource.ts'
import type { ServerEvent } from '../../common/report.ts'
import { apiPath } from '../../kube/objects.ts'
import { pathOf } from './places.ts'
import type { ApiObject } from './wire.ts'
import type { Api } from './write.ts'

/** Kubernetes keeps the Events of objects that have no namespace there. */
export const EVENT_NAMESPACE = 'default'
const MAX_MESSAGE_LENGTH = 1000

export async function createEvent({ kube, namespace }: Api, name: string, event: ServerEvent): Promise<void> {
  // `kubectl describe` finds Events by the API's own uid.
  const machine = await kube.get<ApiObject>(pathOf(namespace, 'Machine', name))
  if (!machine) return
  const now = new Date().toISOString()
  const body = {
    metadata: { generateName: `${name.slice(0, 50).replace(/[.-]+$/, '')}-` },
    involvedObject: { apiVersion: API_VERSION, kind: 'Machine', name, uid: machine.metadata?.uid },
    type: event.level === 'info' ? 'Normal' : 'Warning',
    reason: event.type.replace(/(?:^|-)(\w)/g, (_all, letter: string) => letter.toUpperCase()),
    message: event.message.slice(0, MAX_MESSAGE_LENGTH),
    source: { component: 'metalman', host: hostname() },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  }
  await kube.create(apiPath('v1', 'events', { namespace: EVENT_NAMESPACE }), body)
}
