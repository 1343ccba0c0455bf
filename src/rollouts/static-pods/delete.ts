import type { Facts } from '../../cluster/rollout-progress.ts'
import { Kube } from '../../kube/client.ts'
import type { Step } from '../engine.ts'
import { factsOf, listMembers } from '../facts.ts'
import { NodeShells, policyOf, readThroughOutage, rehearse, underLock } from '../session.ts'
import { pollUntilDone } from '../step-wait.ts'
import type { StaticPodOptions } from './job.ts'
import { entryOf } from './placement.ts'
import { forgetStaticPod, goalOf, readUnchangedState, requireState, writeState } from './revisions.ts'
import { listMirrors } from './status.ts'

/** Takes it off every node that has it, one at a time, and then forgets it. Gives those nodes. */
export async function deleteStaticPod(
  kube: Kube,
  name: string,
  options: StaticPodOptions & { basis?: string } = {},
): Promise<{ name: string; nodes: string[] }> {
  const [goal, policy] = [goalOf(name, 'to delete it'), policyOf({ ...options, minReadyMs: 0 })]
  const limitMs = policy.stepTimeoutMs
  let state = await requireState(kube, name)

  async function observe(): Promise<Facts> {
    const [members, mirrors] = await Promise.all([listMembers(kube), listMirrors(kube, name)])
    const nodes = members.map((member) => {
      const { current, target, lastFailed } = entryOf(state, member)
      const hasIt = mirrors.has(member.name) || (current ?? target ?? lastFailed) !== undefined
      return factsOf(member, { isChosen: hasIt, isCurrent: !hasIt, isControlPlane: false, isReady: true })
    })
    return { nodes }
  }

  const nodes = await rehearse(kube, goal, await observe(), policy)
  if (options.dryRun) return { name, nodes }
  const shells = new NodeShells(kube, options)
  const remove: Step = (context) =>
    shells.of(context).runTask(context, limitMs, {
      id: `remove-static-pod-${context.ticket}`,
      scripts: ['static-pod.sh', 'startup-monitor.sh'],
      settings: { NAME: name, REMOVE: 'yes' },
    })
  const gone: Step = (context) =>
    pollUntilDone(context, limitMs, async () => {
      if ((await listMirrors(kube, name)).has(context.node)) return 'waiting for the pod to stop'
      delete state.nodes[context.node]
      return writeState(kube, state)
    })
  await underLock(kube, goal, { ...options, policy }, () =>
    readThroughOutage(options, async () => {
      state = { ...(await readUnchangedState(kube, name, options.basis)), isDeleting: true, isPaused: undefined }
      await writeState(kube, state)
      return {
        observe,
        steps: { remove, gone },
        after: (context) => shells.close(context),
        end: () => forgetStaticPod(kube, name),
      }
    }),
  )
  return { name, nodes }
}
