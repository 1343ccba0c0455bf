// What serve-pxe does for a static pod, so that its nodes have it without anyone asking.
import { readProgress } from '../../cluster/rollout-progress.ts'
import { digestOfJson } from '../../common/json.ts'
import { someOf } from '../../common/some-of.ts'
import { Kube } from '../../kube/client.ts'
import { isNodeReady } from '../../kube/objects.ts'
import { listMembers } from '../facts.ts'
import { policyOf, underLock } from '../session.ts'
import { deleteStaticPod } from './delete.ts'
import { type Delivery, staticPodFacts, staticPodJob, type StaticPodOptions } from './job.ts'
import { refreshStaticPod } from './manifest.ts'
import { entryOf, placedOn } from './placement.ts'
import { goalOf, type NodeRevisions, readStaticPod, readUnchangedState, type StaticPodState } from './revisions.ts'
import { roll } from './rollout.ts'

const RETRY_AFTER_MS = 600_000

/** A revision that has only ever failed goes no further, and new nodes get the last good one. */
function isHalted({ latest, good, nodes, isPaused = false }: StaticPodState): boolean {
  return (
    isPaused ||
    (!good.includes(latest) && Object.values(nodes).some(({ lastFailed }) => lastFailed?.revision === latest))
  )
}

function hasJustFailed({ lastFailed, current }: NodeRevisions, number: number): boolean {
  return (
    current !== number && lastFailed?.revision === number && Date.now() - Date.parse(lastFailed.at) < RETRY_AFTER_MS
  )
}

/** Nothing is restarted for these nodes, so it does not matter that others are down. */
async function fill(kube: Kube, basis: StaticPodState, delivery: Delivery, options: StaticPodOptions): Promise<void> {
  const { name } = basis
  const goal = goalOf(name, `revision ${delivery.number} on new nodes`)
  await underLock(kube, goal, { ...options, policy: policyOf({ ...options, minReadyMs: 0 }) }, async () => {
    const state = await readUnchangedState(kube, name, digestOfJson(basis))
    return staticPodJob(kube, state, delivery, policyOf(options), options)
  })
}

/** Does one thing, if one is due, and says what that was. */
export async function reconcileStaticPod(
  kube: Kube,
  stored: StaticPodState,
  options: StaticPodOptions,
): Promise<string | undefined> {
  const [state, basis] = [structuredClone(stored), digestOfJson(stored)]
  const { name, latest, good, isRollingBack: isRollback } = state
  if (state.isDeleting)
    return state.isPaused ? undefined : deleteStaticPod(kube, name, { ...options, basis }).then(() => 'deleted it')
  const members = placedOn(await listMembers(kube), state.placement)
  const entries = members.map((member) => ({ ...member, entry: entryOf(state, member) }))
  const unfinished = (await readProgress(kube))?.goal ?? ''
  const number = good.includes(latest) ? latest : good.at(-1)
  const only = entries
    .filter(({ node, entry }) => isNodeReady(node) && entry.current === undefined && !hasJustFailed(entry, number ?? 0))
    .map((member) => member.name)
  const isFilling = unfinished === goalOf(name, `revision ${number} on new nodes`).goal
  // A rollout that is under way reaches them by itself.
  const isRolling = unfinished === goalOf(name, state.digest).goal && !isHalted(state)
  if (number !== undefined && (isFilling || (only.length > 0 && !isRolling))) {
    const kept = await readStaticPod(kube, state, number)
    const { shared } = await refreshStaticPod(kube, { ...kept, followed: {} })
    await fill(kube, stored, { content: { ...kept, shared }, number, only }, options)
    return `put revision ${number} on ${someOf(only) || 'its new nodes'}`
  }
  if (state.isPaused || members.length === 0) return undefined
  const kept = await readStaticPod(kube, state, latest)
  const content = await refreshStaticPod(kube, kept)
  if (digestOfJson(content.volumes) === digestOfJson(kept.volumes)) {
    if (isHalted(state) || entries.some(({ entry }) => hasJustFailed(entry, latest))) return undefined
    const { nodes } = await staticPodFacts(kube, state, { content, number: latest })
    const isDue = nodes.some(({ isCurrent, isReachable }) => !isCurrent && isReachable)
    if (!isDue && !isRolling) return undefined
  }
  const { revision, nodes } = await roll(kube, content, { isRollback, basis }, options)
  return `brought ${someOf(nodes) || 'its nodes'} to revision ${revision}`
}
