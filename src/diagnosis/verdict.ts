import type { Machine } from '../api/machine-schema.ts'
import type { MachineOperation, OperationTarget } from '../api/operation-schema.ts'
import type { Discovery, TimelineEntry } from '../api/timeline.ts'

export interface Verdict {
  /** A stable word, such as `never-heard`. `none` if nothing is wrong. */
  cause: string
  /** What was seen. */
  observed: string
  /** What may lie behind it. Absent when the observation is the cause. */
  guess?: string
  advice?: string
}

/** All that is known of one machine. */
export interface Evidence {
  machine: Machine
  /** Its part in its latest operation. */
  target?: OperationTarget
  /** That operation is a rescue or an erasure. */
  isMaintenance?: boolean
  /** That operation, if the machine waits in it for a resume. */
  halted?: MachineOperation
  isServed: boolean
  /** Those of its latest try to boot, and after. */
  entries: TimelineEntry[]
  /** Of the unknown machines of all sites, in the same time. */
  ofUnknown: TimelineEntry[]
  discoveries: Discovery[]
}

export function lastOf(entries: TimelineEntry[], ...types: string[]): TimelineEntry | undefined {
  return entries.findLast(({ type }) => types.includes(type))
}

/** The ports of one NIC have MACs in a row. */
export function isNeighbour(one: string, other: string): boolean {
  const [first = 0, second = 0] = [one, other].map((mac) => Number.parseInt(mac.replaceAll(':', ''), 16))
  return Math.abs(first - second) <= 3
}

export function isSignOfBoot({ service }: TimelineEntry): boolean {
  return service === 'dhcp' || service === 'media'
}
