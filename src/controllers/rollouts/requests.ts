// Carries out what annotations ask for, and answers in annotations and events.
import { randomBytes } from 'node:crypto'
import type { Machine } from '../../api/machine-schema.ts'
import type { MachinePool } from '../../api/pool-schema.ts'
import { isoNow } from '../../common/clock.ts'
import type { ErrorCode } from '../../common/error-codes.ts'
import { describeError, isFrom, isTransient, OperatorError } from '../../common/errors.ts'
import type { Report } from '../../common/report.ts'
import { annotate, type Annotations } from '../../inventory/annotate.ts'
import type { Kube } from '../../kube/client.ts'
import { recordNodeEvent } from '../../kube/events.ts'
import type { NodeReport } from '../../rollouts/engine.ts'
import type { Store } from '../../store/store.ts'
import type { Topic } from './topics.ts'

/** Nothing was tried, or someone else has the rollout now. */
const PASSING: ErrorCode[] = [
  'control-plane-behind',
  'rollout-locked',
  'rollout-unfinished',
  'rollout-lost',
  'unhealthy',
  'gave-up',
]
const MAX_MESSAGE = 1000
const NEWS = { 'in-progress': 'InProgress', done: 'Done', failed: 'Failed', cancelled: 'Cancelled' }

export type Subject = Machine | MachinePool

export interface Request {
  topic: Topic
  value: string
  /** The version or the lifetime that the value stands for. */
  goal: string
  /** Those that carry it. */
  subjects: Subject[]
  /** Those that it covers, by Node. */
  machines: Map<string, Machine>
}

export interface Answering {
  store: Store
  kube: Kube
  report: Report
  signal: AbortSignal
}

function isAbout({ metadata: { annotations = {} } }: Subject, { keys }: Topic, value: string, status: string): boolean {
  return annotations[keys.status] === status && annotations[keys.changeId]?.startsWith(`${value}@`) === true
}

export function isSpent(subject: Subject, topic: Topic, value: string): boolean {
  const failedAt = Date.parse(subject.metadata.annotations?.[topic.keys.failedAt] ?? '')
  return isAbout(subject, topic, value, 'failed') && !(Date.now() - failedAt > (topic.retryAfterMs ?? Infinity))
}

/** In the log, and for a machine also on its Node. */
async function announce(
  { kube, report }: Answering,
  subject: Subject,
  topic: Topic,
  news: keyof typeof NEWS,
  message: string,
): Promise<void> {
  const [reason, isWarning] = [topic.reason + NEWS[news], news === 'failed']
  const event = { service: 'rollouts', type: reason, level: isWarning ? 'error' : 'info' } as const
  if (subject.kind === 'MachinePool')
    return report({ ...event, message: `pool "${subject.metadata.name}": ${message}` })
  report({ ...event, message, machine: subject.metadata.name })
  await recordNodeEvent(kube, subject.status?.node ?? {}, { reason, message, isWarning })
}

/** For a subject that is still marked as under way, although nothing asks for it any more. */
export async function markCancelled(answering: Answering, subject: Subject, topic: Topic): Promise<void> {
  const { keys } = topic
  await annotate(answering.store, subject, {
    [keys.status]: undefined,
    [keys.changeId]: undefined,
    [keys.message]: undefined,
  })
  await announce(answering, subject, topic, 'cancelled', 'the request was withdrawn')
}

export interface Control {
  /** False once the request is withdrawn, so that the rollout ends after the nodes that it has begun. */
  isChosen: (node: string) => boolean
  onProgress: (nodes: NodeReport[]) => void
}

/** Resolves to whether it has to wait for something. `current` gives a subject as it is now. */
export async function carryOut(
  answering: Answering,
  { topic, value, goal, subjects, machines }: Request,
  current: (subject: Subject) => Subject | undefined,
  work: (control: Control) => Promise<unknown>,
): Promise<boolean> {
  const { keys } = topic
  const changeId = `${value}@${randomBytes(4).toString('hex')}`
  const marks = new Map<Subject, string>(
    subjects.filter((one) => isAbout(one, topic, value, 'in-progress')).map((one) => [one, 'in-progress']),
  )
  // A chain and not a lock: after a failed write no later one may go out.
  let writing = Promise.resolve()

  function mark(subject: Subject, status: 'in-progress' | 'done' | 'failed', text?: string): void {
    if ((marks.get(subject) ?? 'in-progress') !== 'in-progress') return
    const [isNews, message] = [marks.get(subject) !== status, text?.split('\n')[0]?.slice(0, MAX_MESSAGE)]
    marks.set(subject, status)
    const changes = (present: Annotations): Annotations => ({
      [keys.status]: status,
      [keys.message]: message,
      ...(isNews && { [keys.changeId]: status === 'done' ? undefined : changeId }),
      ...(status === 'failed' && { [keys.failedAt]: topic.formatTime?.(new Date()) ?? isoNow() }),
      ...(status === 'done' && { ...topic.onDone(value, goal), [keys.failedAt]: undefined }),
      ...(status === 'done' && present[keys.to] === value && { [keys.to]: undefined }),
    })
    writing = writing.then(async () => {
      await annotate(answering.store, subject, changes)
      if (isNews) await announce(answering, subject, topic, status, message ?? `${keys.to}=${value} is ${status}`)
    })
    writing.catch(() => undefined)
  }

  const stands = (subject: Subject): boolean =>
    current(subject)?.metadata.annotations?.[keys.to] === subject.metadata.annotations?.[keys.to]
  const isChosen = (node: string): boolean =>
    machines.has(node) &&
    subjects.some((one) => (one.kind === 'MachinePool' || one === machines.get(node)) && stands(one))
  function onProgress(nodes: NodeReport[]): void {
    for (const { node, state, retryAt, message } of nodes) {
      const machine = machines.get(node)
      if (!machine || state === 'pending') continue
      if (state === 'done') mark(machine, 'done')
      else if (state === 'failed' && retryAt === undefined) mark(machine, 'failed', message)
      else if (!marks.has(machine)) mark(machine, 'in-progress')
    }
  }

  for (const subject of subjects.filter((one) => !marks.has(one))) mark(subject, 'in-progress')
  try {
    await work({ isChosen, onProgress })
    for (const subject of subjects.filter(stands)) mark(subject, 'done')
    return false
  } catch (error) {
    answering.signal.throwIfAborted()
    if (!(error instanceof OperatorError)) throw error
    const isPassing = PASSING.includes(error.code) || (isFrom(error, 'kube') && isTransient(error))
    for (const subject of marks.keys()) mark(subject, isPassing ? 'in-progress' : 'failed', describeError(error))
    return isPassing
  } finally {
    await writing
  }
}
