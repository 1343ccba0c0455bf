import { clusterNameOf } from './cluster.ts'
import type { Machine } from './machine-schema.ts'
import type { MachinePool } from './pool-schema.ts'
import { matchesLabelSelector } from './selector.ts'

export function isMaxUnavailable(text: string): boolean {
  return /^(?:[1-9]\d{0,3}|(?:[1-9]\d?|100)%)$/.test(text)
}

export function isInPool({ spec }: MachinePool, machine: Machine): boolean {
  return clusterNameOf(machine) === spec.clusterRef.name && matchesLabelSelector(spec.selector, machine.metadata.labels)
}
