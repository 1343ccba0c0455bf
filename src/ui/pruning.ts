// What `apply --prune` shows and asks, before and after the manifests are applied.
import { OperatorError, TimeoutError } from '../common/errors.ts'
import { idOf } from '../inventory/rehearsal.ts'
import { deletionEntries, type DeletionPlan } from '../operations/deletion.ts'
import type { PlanEntry } from '../operations/plan-entries.ts'
import { requireSamePlan } from '../operations/prune.ts'
import type { Store } from '../store/store.ts'
import { confirm, machinesInWords } from './confirm.ts'
import { describeDeletion, runDeletion, type Voice } from './deleting.ts'

/** Names all that would go, however many, and returns only if the operator agrees. */
export async function agreeOnPrune(
  makePlan: () => Promise<DeletionPlan>,
  flags: { yes: boolean; 'dry-run': boolean },
  { note, warn }: Voice,
): Promise<DeletionPlan> {
  const plan = await makePlan()
  const { resources, nodes, warnings } = plan
  warnings.forEach(warn)
  if (flags['dry-run'] && nodes.length > 0) note(`would drain and power off ${machinesInWords(nodes)}`)
  if (flags['dry-run'] || resources.length === 0) return plan
  note(`to be pruned: ${resources.map(idOf).join(', ')}`)
  await confirm(flags, describeDeletion(plan) ?? 'prune those')
  if (!flags.yes) requireSamePlan(plan, await makePlan())
  return plan
}

/** Never an InputError, whose exit status says that nothing was changed. */
function afterApplying(cause: unknown): never {
  if (!(cause instanceof OperatorError)) throw cause
  const Failure = cause instanceof TimeoutError ? TimeoutError : OperatorError
  const message = `the manifests were applied, but not all was pruned: ${cause.message}`
  throw new Failure(cause.code, message, { hint: cause.hint ?? 'run this again to prune the rest', cause })
}

export async function runPrune(
  store: Store,
  plan: DeletionPlan,
  flags: { wait: boolean; timeout: number; 'dry-run': boolean },
  voice: Voice,
): Promise<PlanEntry[]> {
  const entries = flags['dry-run']
    ? deletionEntries(plan)
    : await runDeletion(store, plan, flags, voice).catch(afterApplying)
  return entries.map((entry) => (entry.outcome === 'deleted' ? { ...entry, outcome: 'pruned' } : entry))
}
