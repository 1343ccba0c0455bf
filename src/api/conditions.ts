import type { Condition } from './operation-schema.ts'

/** Sets one condition. Its transition time moves only when its status does. */
export function withCondition(
  conditions: Condition[] = [],
  wanted: Omit<Condition, 'lastTransitionTime'>,
): Condition[] {
  const before = conditions.find(({ type }) => type === wanted.type)
  const lastTransitionTime = before?.status === wanted.status ? before.lastTransitionTime : new Date().toISOString()
  const after = { ...wanted, lastTransitionTime }
  return before ? conditions.map((condition) => (condition === before ? after : condition)) : [...conditions, after]
}

/** On a Machine only while it is false: its spec is invalid, or it clashes with an earlier machine. */
export const ACCEPTED = 'Accepted'

export function milestone(
  type: 'BootImageWritten' | 'CloudInitDone',
  isReached: boolean,
  hasFailed: boolean,
  isRunning: boolean,
): Omit<Condition, 'lastTransitionTime'> {
  if (isReached) return { type, status: 'True', reason: 'Succeeded' }
  if (hasFailed || isRunning) return { type, status: 'False', reason: hasFailed ? 'Failed' : 'Running' }
  return { type, status: 'Unknown', reason: 'Pending' }
}
