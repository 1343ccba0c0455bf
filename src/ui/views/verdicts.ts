import type { MachineOperation } from '../../api/operation-schema.ts'
import { traitsOf } from '../../api/operation.ts'
import { explainMachine } from '../../diagnosis/explain.ts'
import type { Store } from '../../store/store.ts'
import { verdictLines } from './diagnosis.ts'

const MACHINES_EXPLAINED = 5

/** Says on stderr what `machine explain` would, of the first few. A failure to do so must not hide the real one. */
export async function printVerdicts(store: Store, names: string[]): Promise<void> {
  for (const name of names.slice(0, MACHINES_EXPLAINED)) {
    const machine = await store.get('Machine', name).catch(() => undefined)
    const verdict = machine && (await explainMachine(store, machine).catch(() => undefined))?.verdict
    if (!verdict || verdict.cause === 'none') continue
    const lines = [`${name} (see "metalman machine explain ${name}"):`, ...verdictLines(verdict)]
    process.stderr.write(`${lines.join('\n  ')}\n`)
  }
}

/** Those whose install has begun and has not succeeded, the failed ones first. */
export function uninstalled(operations: MachineOperation[]): string[] {
  const targets = operations.flatMap(({ spec, status }) => (traitsOf({ spec }).needsNetboot && status?.targets) || [])
  const inPhase = (wanted: string): string[] =>
    targets.flatMap(({ phase, machineRef }) => (phase === wanted ? machineRef : []))
  return [...inPhase('Failed'), ...inPhase('InProgress')]
}
