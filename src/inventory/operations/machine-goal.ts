// What `machine wait --for` can ask, and how a machine stands towards it. No I/O.
import type { Machine } from '../../api/machine-schema.ts'
import { quoted } from '../../api/names.ts'
import type { MachineOperation, OperationTarget } from '../../api/operation-schema.ts'
import { isFinished, selectsMachine } from '../../api/operation.ts'
import type { SettledPower } from '../../bmc/bmc.ts'
import { InputError } from '../../common/errors.ts'
import { describeTarget } from './progress.ts'

export type StoredGoal =
  | { kind: 'phase'; phase: string }
  | { kind: 'condition'; type: string; status: string }
  | { kind: 'idle' }
  | { kind: 'delete' }

export type Goal = StoredGoal | { kind: 'power'; power: SettledPower }

export interface Standing {
  name: string
  outcome: 'met' | 'waiting' | 'failed'
  /** What was last seen of it. */
  state: string
}

type Verdict = Omit<Standing, 'name'>

function isSameWord(one: string, other: string): boolean {
  return one.toLowerCase() === other.toLowerCase()
}

export function parseGoal(text: string): Goal {
  if (isSameWord(text, 'idle')) return { kind: 'idle' }
  if (isSameWord(text, 'delete')) return { kind: 'delete' }
  const [, power] = /^power=(on|off)$/i.exec(text) ?? []
  if (power) return { kind: 'power', power: isSameWord(power, 'on') ? 'On' : 'Off' }
  const [, phase] = /^phase=(\w{1,63})$/i.exec(text) ?? []
  if (phase) return { kind: 'phase', phase }
  const [, type, status = 'True'] = /^condition=([\w./-]{1,316})(?:=(true|false|unknown))?$/i.exec(text) ?? []
  if (type) return { kind: 'condition', type, status }
  throw new InputError('bad-condition', `cannot wait for ${quoted(text)}`, {
    hint: 'use power=On, power=Off, phase=PHASE, condition=TYPE, condition=TYPE=False, idle or delete',
  })
}

function judgePhase({ status }: Machine, wanted: string): Verdict {
  const { phase, message } = status ?? {}
  if (!phase) return { outcome: 'waiting', state: 'has no phase' }
  const state = `phase is ${phase}${message ? `: ${message}` : ''}`
  return { outcome: isSameWord(phase, wanted) ? 'met' : phase === 'Failed' ? 'failed' : 'waiting', state }
}

function judgeCondition(machine: Machine, wanted: { type: string; status: string }): Verdict {
  const found = machine.status?.conditions?.find(({ type }) => isSameWord(type, wanted.type))
  if (!found) return { outcome: 'waiting', state: `has no condition ${wanted.type}` }
  const state = `${found.type} is ${found.status}: ${found.message ?? found.reason}`
  return { outcome: isSameWord(found.status, wanted.status) ? 'met' : 'waiting', state }
}

/** An operation's part in one machine. */
interface Involvement {
  operation: string
  phase: string
  detail: string
  at: number
}

/** Indexes the targets once, as this is asked for every machine after every change. */
function involvementIn(operation: MachineOperation): (machine: Machine) => Involvement | undefined {
  const { metadata, spec, status } = operation
  const targets = new Map<string, OperationTarget>(status?.targets?.map((target) => [target.machineRef, target]))
  const part = (phase: string, detail: string, completedAt?: string): Involvement => {
    return { operation: metadata.name, phase, detail, at: Date.parse(completedAt ?? metadata.creationTimestamp ?? '') }
  }
  const whole = part(status?.phase ?? 'Pending', status?.message ?? status?.phase ?? 'Pending', status?.completedAt)
  return (machine) => {
    const { name, uid, creationTimestamp = '' } = machine.metadata
    const target = targets.get(name)
    if (target && (target.machineUid ?? uid) === uid) {
      const own = part(target.phase, describeTarget(target), target.completedAt)
      return isFinished({ status: target }) && own.at < Date.parse(creationTimestamp) ? undefined : own
    }
    if (targets.size > 0) return undefined
    if (!isFinished(operation)) return selectsMachine(operation, machine) ? whole : undefined
    return spec.machineRef === name && whole.at >= Date.parse(creationTimestamp) ? whole : undefined
  }
}

function judgeIdle(parts: Involvement[]): Verdict {
  const busy = parts.find((status) => !isFinished({ status }))
  if (busy) return { outcome: 'waiting', state: `in operation "${busy.operation}": ${busy.detail}` }
  const last = parts.toSorted((one, other) => one.at - other.at).at(-1)
  if (last?.phase !== 'Failed') return { outcome: 'met', state: 'idle' }
  return { outcome: 'failed', state: `operation "${last.operation}" failed: ${last.detail}` }
}

/** How each of `awaited` stands now. A machine made anew under the same name is another machine. */
export function judge(
  goal: StoredGoal,
  awaited: Machine[],
  present: { machines: Map<string, Machine>; operations: MachineOperation[] },
): Standing[] {
  const involvements = present.operations.map(involvementIn)
  const verdict = (machine: Machine | undefined): Verdict => {
    if (!machine) return { outcome: goal.kind === 'delete' ? 'met' : 'failed', state: 'deleted' }
    if (goal.kind === 'delete') return { outcome: 'waiting', state: 'still exists' }
    if (goal.kind === 'phase') return judgePhase(machine, goal.phase)
    if (goal.kind === 'condition') return judgeCondition(machine, goal)
    return judgeIdle(involvements.flatMap((involvement) => involvement(machine) ?? []))
  }
  return awaited.map(({ metadata: { name, uid } }) => {
    const current = present.machines.get(name)
    return { name, ...verdict(current?.metadata.uid === uid ? current : undefined) }
  })
}
