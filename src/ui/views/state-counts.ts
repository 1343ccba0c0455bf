import type { Counts } from '../../inventory/state/copy.ts'

const WORDS: Record<keyof Counts, string> = {
  Machine: 'machine',
  Cluster: 'cluster',
  MachinePool: 'pool',
  MachineProfile: 'profile',
  MachineOperation: 'operation',
  Secret: 'secret',
  ConfigMap: 'configmap',
  Timeline: 'timeline',
  Discovery: 'discovered machine',
  Erasure: 'erasure record',
}

/** Such as `2 machines, 1 secret`. */
export function countsInWords(counts: Counts): string {
  const parts = Object.entries(WORDS).flatMap(([kind, word]) => {
    const count = counts[kind as keyof Counts]
    return count === 0 ? [] : `${count} ${word}${count === 1 ? '' : 's'}`
  })
  return parts.join(', ') || 'an empty state'
}
