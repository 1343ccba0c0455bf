// A mark on a store whose state has left it, or is still arriving. Acting on such state could repeat an install.
import { OperatorError } from '../common/errors.ts'
import type { Store } from './store.ts'

export const HANDOVER = 'metalman-handover'

export interface Handover {
  /** `arriving` is set on the target first, and then `left` on the source. */
  stage: 'arriving' | 'left'
  /** The other store's location, or the backup's file. */
  peer: string
  /** The same on both stores of a move. */
  id: string
}

export async function readHandover(store: Store): Promise<Handover | undefined> {
  return (await store.get('ConfigMap', HANDOVER))?.data as Handover | undefined
}

export async function writeHandover(store: Store, handover: Handover | undefined): Promise<void> {
  const current = await store.get('ConfigMap', HANDOVER)
  const data = handover && { ...handover }
  const resource = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: current?.metadata ?? { name: HANDOVER },
    data,
  } as const
  if (handover) await store.commit([{ action: current ? 'update' : 'create', resource }])
  else if (current) await store.commit([{ action: 'delete', resource }])
}

export function handoverFault({ backEnd, location }: Store, { stage, peer }: Handover): OperatorError {
  if (stage === 'arriving') {
    return new OperatorError('store-arriving', `the copying of ${peer} to ${location} has not finished`, {
      hint: 'run that "metalman state move" or "metalman state restore" again',
    })
  }
  return new OperatorError('store-moved', `the state in ${location} has moved to ${peer}`, {
    hint: `use --store ${backEnd === 'local' ? 'kubernetes' : 'local'}, or "metalman state move --to ${backEnd}"`,
  })
}
