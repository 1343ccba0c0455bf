import type { MachineOperation, OperationTarget } from '../api/operation-schema.ts'

/** Such as `3/5 done, 1 failed`; undefined until a server has fixed the targets. */
export function describeProgress({ status }: MachineOperation): string | undefined {
  const targets = status?.targets ?? []
  const count = (wanted: string): number => targets.filter(({ phase }) => phase === wanted).length
  const failed = count('Failed') > 0 ? `, ${count('Failed')} failed` : ''
  return targets.length > 0 ? `${count('Complete')}/${targets.length} done${failed}` : undefined
}

/** Why it failed, or else how far it is. */
export function describeTarget({ phase, stage, reason, message }: OperationTarget): string {
  return [(phase === 'Failed' ? reason : stage) ?? phase, message].filter(Boolean).join(': ')
}

/** A heading, and under it a line for each machine. */
export function listUnder(heading: string, lines: string[]): string {
  return [lines.length > 0 ? `${heading}:` : heading, ...lines].join('\n  ')
}
