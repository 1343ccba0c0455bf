import type { MachineOperation } from '../../api/operation-schema.ts'
import { traitsOf } from '../../api/operation.ts'
import { someOf } from '../../common/some-of.ts'
import { explainMachine } from '../../diagnosis/explain.ts'
import type { Verdict } from '../../diagnosis/verdict.ts'
import { type Finding, groupBy, shapeOf } from '../../operations/failure-list.ts'
import { findingsOf } from '../../operations/wait.ts'
import type { Store } from '../../store/store.ts'
import { verdictLines } from './diagnosis.ts'

const MACHINES_EXPLAINED = 5

/** One of each kind of failure first, so that a common one does not hide the rest. */
function chooseExamples(findings: Finding[]): Finding[] {
  const firsts = groupBy(findings, shapeOf).map(([first]) => first)
  return [...new Set([...firsts, ...findings])].slice(0, MACHINES_EXPLAINED)
}

async function verdictOn(store: Store, name: string): Promise<Verdict | undefined> {
  const machine = await store.get('Machine', name)
  return machine && (await explainMachine(store, machine)).verdict
}

/**
 * Says on stderr what `machine explain` would, of a few machines, without what the error that follows says of them.
 * A failure to do so must not hide the real one.
 */
export async function printVerdicts(store: Store, findings: Finding[]): Promise<void> {
  const explained: Finding[] = []
  for (const { name, text } of chooseExamples(findings)) {
    const verdict = await verdictOn(store, name).catch(() => undefined)
    if (!verdict || verdict.cause === 'none') continue
    const observed = text.includes(verdict.observed) ? undefined : verdict.observed
    explained.push({ name, text: verdictLines({ ...verdict, observed }).join('\n  ') })
  }
  for (const [{ name, text }, ...alike] of groupBy(explained, shapeOf)) {
    const likewise = alike.length > 0 ? `, and likewise ${someOf(alike.map((one) => one.name))}` : ''
    process.stderr.write(`${name} (see "metalman machine explain ${name}")${likewise}:\n  ${text}\n`)
  }
}

/** Those whose install has begun and has not succeeded, the failed ones first. */
export function uninstalled(operations: MachineOperation[]): Finding[] {
  return findingsOf(
    operations.filter((one) => traitsOf(one).needsNetboot),
    ['Failed', 'InProgress'],
  )
}
