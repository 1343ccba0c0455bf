import { isoNow } from '../common/clock.ts'
import { Kube } from './client.ts'
import { apiPath } from './objects.ts'

export interface NodeEvent {
  reason: string
  message: string
  isWarning: boolean
}

/** Never fails: events are not the record, and one that is lost to a restart of the API is no harm. */
export async function recordNodeEvent(
  kube: Kube,
  { name, uid }: { name?: string; uid?: string },
  { reason, message, isWarning }: NodeEvent,
): Promise<void> {
  const time = isoNow()
  const body = {
    metadata: { generateName: `${name}.` },
    involvedObject: { apiVersion: 'v1', kind: 'Node', name, uid },
    source: { component: 'metalman' },
    type: isWarning ? 'Warning' : 'Normal',
    firstTimestamp: time,
    lastTimestamp: time,
    count: 1,
    reason,
    message,
  }
  await kube.create(apiPath('v1', 'events', { namespace: 'default' }), body).catch(() => undefined)
}
