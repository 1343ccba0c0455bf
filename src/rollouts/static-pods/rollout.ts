// Rolls a static pod's latest revision across its nodes, one at a time.
import { parseSelector } from '../../api/selector.ts'
import { InputError } from '../../common/errors.ts'
import type { Kube } from '../../kube/client.ts'
import { isNodeReady, isPodReady, type KubeObject } from '../../kube/objects.ts'
import type { Job, Policy, StepContext } from '../engine.ts'
import { factsOf, listMembers, type Member, requireMember } from '../facts.ts'
import { retryTransient, pollUntilDone } from '../step-wait.ts'
import type { Facts } from '../../cluster/rollout-progress.ts'
import { NodeShells, policyOf, readThroughOutage, rehearse, type RolloutOptions, underLock } from '../session.ts'
import { digestOf, nameOf, resolveStaticPod, type StaticPod } from './manifest.ts'
import {
  type NodeRevisions,
  packRevision,
  type Placement,
  pruneRevisions,
  readRevision,
  readState,
  requireState,
  type StaticPodState,
  storeRevision,
  writeState,
} from './revisions.ts'
import { listMirrors, revisionOf } from './status.ts'
import { staticPodTask } from './task.ts'

const STARTUP_MS = 300_000

export interface StaticPodOptions extends RolloutOptions {
  /** After this the node falls back. */
  startupTimeoutMs?: number
  dryRun?: boolean
}

export interface StaticPodResult {
  name: string
  revision: number
  isNewRevision: boolean
  /** Those that needed it, in their order. */
  nodes: string[]
}

/** By default where it was placed before, and at first on the control planes. */
function choose(members: Member[], { selector, nodes }: Placement): Member[] {
  const matches = selector === undefined ? undefined : parseSelector(selector)
  return members.filter(
    ({ name, node, isControlPlane }) => nodes?.includes(name) ?? matches?.(node.metadata?.labels) ?? isControlPlane,
  )
}

function entryOf({ nodes }: StaticPodState, { name, node }: Member): NodeRevisions {
  const uid = node.metadata?.uid
  return Object.hasOwn(nodes, name) && nodes[name]?.uid === uid ? (nodes[name] ?? {}) : (nodes[name] = { uid })
}

function sharedDigest({ shared }: StaticPod): string | undefined {
  return Object.keys(shared).length > 0 ? digestOf(shared) : undefined
}

async function observe(kube: Kube, state: StaticPodState, content: StaticPod): Promise<Facts> {
  const [members, mirrors] = await Promise.all([listMembers(kube), listMirrors(kube, state.name)])
  const nodes = choose(members, state.placement).map((member) => {
    const [{ current, shared, lastFailed }, mirror] = [entryOf(state, member), mirrors.get(member.name)]
    const runsLatest = current === state.latest && revisionOf(mirror) === state.latest
    return factsOf(member, {
      isChosen: true,
      isControlPlane: false,
      isCurrent: runsLatest && shared === (sharedDigest(content) ?? shared),
      isReady: isNodeReady(member.node) && (mirror ? isPodReady(mirror) : current === undefined),
      // A revision is tried again where it has failed, before it can harm a second node.
      age: lastFailed?.revision === state.latest && !runsLatest ? -1 : (current ?? 0),
    })
  })
  return { nodes }
}

function staticPodJob(
  kube: Kube,
  state: StaticPodState,
  content: StaticPod,
  policy: Policy,
  options: StaticPodOptions,
): Job {
  const { latest } = state
  const { startupTimeoutMs: startupMs = STARTUP_MS } = options
  const { minReadyMs: steadyMs, stepTimeoutMs: limitMs } = policy
  const shells = new NodeShells(kube, options)
  const memberOf = (context: StepContext): Promise<Member> =>
    retryTransient(context, limitMs, () => requireMember(kube, context.node))
  const save = (context: StepContext): Promise<void> => pollUntilDone(context, limitMs, () => writeState(kube, state))

  async function install(context: StepContext): Promise<void> {
    const member = await memberOf(context)
    const mirror = (await retryTransient(context, limitMs, () => listMirrors(kube, state.name))).get(member.name)
    const entry = entryOf(state, member)
    const isRunning = entry.current === latest && revisionOf(mirror) === latest
    if (!isRunning) entry.target = latest
    await save(context)
    const task = staticPodTask(context.ticket, {
      content,
      number: latest,
      node: member.node,
      isRunning,
      steadyMs,
      startupMs,
    })
    await shells.of(context).runTask(context, limitMs + startupMs + steadyMs, task)
  }

  const ready = (context: StepContext): Promise<void> =>
    pollUntilDone(context, limitMs, async () => {
      const mirror = (await listMirrors(kube, state.name)).get(context.node)
      if (revisionOf(mirror) !== latest) return `waiting for the kubelet to report revision ${latest}`
      return mirror && isPodReady(mirror) ? undefined : `pod ${mirror?.metadata?.name} is not Ready`
    })

  return {
    observe: () => observe(kube, state, content),
    steps: { install, ready },
    async after(context, reason) {
      const entry = entryOf(state, await memberOf(context))
      delete entry.target
      if (reason) entry.lastFailed = { revision: latest, reason, at: new Date().toISOString() }
      else Object.assign(entry, { current: latest, shared: sharedDigest(content) ?? entry.shared })
      if (!reason && !state.good.includes(latest)) state.good.push(latest)
      const { nodes } = await retryTransient(context, limitMs, () => observe(kube, state, content))
      if (reason ?? nodes.every(({ name }) => state.nodes[name]?.current === latest)) delete state.isRollingBack
      await pollUntilDone(context, limitMs, () => pruneRevisions(kube, state))
      await save(context)
      await shells.close(context)
    },
  }
}

async function roll(
  kube: Kube,
  content: StaticPod,
  { placement, isRollback }: { placement: Placement; isRollback: boolean },
  options: StaticPodOptions,
): Promise<StaticPodResult> {
  const { name } = nameOf(content)
  const { pod, volumes } = content
  const digest = digestOf({ pod, volumes })
  const goal = { kind: 'rollout', goal: `of static pod ${name}, ${digest}` }
  // The node's monitor has seen to the minimum ready time.
  const [policy, settled] = [policyOf(options), policyOf({ ...options, minReadyMs: 0 })]
  packRevision(content)

  async function advance(): Promise<{ state: StaticPodState; result: StaticPodResult }> {
    const [state, members] = await Promise.all([readState(kube, name), listMembers(kube)])
    const isNewRevision = state.digest !== digest
    if (isNewRevision) Object.assign(state, { latest: state.latest + 1, digest })
    if (placement.selector ?? placement.nodes) state.placement = placement
    const unknown = placement.nodes?.find((node) => !members.some((member) => member.name === node))
    if (unknown ?? choose(members, state.placement).length === 0) {
      throw new InputError('no-such-node', unknown ? `there is no node "${unknown}"` : 'no node is chosen', {
        hint: 'see --node and -l',
      })
    }
    for (const node of Object.keys(state.nodes)) if (!members.some((one) => one.name === node)) delete state.nodes[node]
    const nodes = await rehearse(kube, goal, await observe(kube, state, content), policy)
    state.isRollingBack = (isRollback && nodes.length > 0) || undefined
    return { state, result: { name, revision: state.latest, isNewRevision, nodes } }
  }

  let { result } = await advance()
  if (options.dryRun) return result
  await underLock(kube, goal, { ...options, policy: settled }, () =>
    readThroughOutage(options, async () => {
      // Again, since another command may have had the lock meanwhile.
      const { state, result: now } = await advance()
      result = now
      if (now.isNewRevision) await storeRevision(kube, name, state.latest, content)
      await writeState(kube, state)
      return staticPodJob(kube, state, content, policy, options)
    }),
  )
  return result
}

/** `objects` are one Pod and any of its ConfigMaps and Secrets. Only a change makes a revision. */
export async function applyStaticPod(
  kube: Kube,
  objects: KubeObject[],
  placement: Placement = {},
  options: StaticPodOptions = {},
): Promise<StaticPodResult> {
  return roll(kube, await resolveStaticPod(kube, objects), { placement, isRollback: false }, options)
}

/** Rolls out an earlier revision's content as a new one. By default the last good one before the latest. */
export async function rollBackStaticPod(
  kube: Kube,
  name: string,
  to?: number,
  options: StaticPodOptions = {},
): Promise<StaticPodResult> {
  const { latest, good, isRollingBack } = await requireState(kube, name)
  // One that was cut short is finished, rather than undone.
  const number = to ?? (isRollingBack ? latest : undefined) ?? good.findLast((one) => one < latest)
  if (number === undefined) {
    throw new InputError('no-such-revision', `static pod "${name}" has no good revision before ${latest}`, {
      hint: 'apply a manifest that works',
    })
  }
  return roll(
    kube,
    { ...(await readRevision(kube, name, number)), shared: {} },
    { placement: {}, isRollback: true },
    options,
  )
}
