// Reboots nodes one budget's worth at a time: drain, the operator's hook, reboot, Ready.
import { type Facts, isDoneLately, type Progress, readProgress } from '../cluster/rollout-progress.ts'
import { hasCode } from '../common/errors.ts'
import { sha256 } from '../images/files.ts'
import { Kube } from '../kube/client.ts'
import { isNodeReachable, nodePath } from '../kube/objects.ts'
import { type DrainOptions, drainStep, liftCordon, warningsOfDraining } from './drain-step.ts'
import type { Job, Policy, Step, StepContext } from './engine.ts'
import { factsOf, listMembers, type NodeChoice, requireNode, withEtcd } from './facts.ts'
import { NodeShell } from './node-shell.ts'
import { NodeShells, planForRun, policyOf, readyStep, rehearse, type RolloutOptions, underLock } from './session.ts'
import { pollUntilDone } from './step-wait.ts'
import { resolveMaxUnavailable } from './upgrade/plan.ts'

/** On a Node: the ticket of the attempt that reboots it, and the boot that is to end. */
const BOOT_ANNOTATION = 'metalman.dev/rebooting-from'

export interface RebootRequest extends NodeChoice {
  /** Workers at once: a number, or a share of the chosen ones. By default 1. */
  maxUnavailable?: number | string
  /** A script to run on each drained node, such as one that installs updates. */
  hook?: Buffer
}

export interface RebootPlan {
  /** In their order. */
  nodes: string[]
  warnings: string[]
}

export interface RebootOptions extends RolloutOptions, DrainOptions {
  dryRun?: boolean
  /** May throw to stop there. */
  onPlan?: (plan: RebootPlan) => Promise<void>
}

async function observe(
  kube: Kube,
  { isChosen = () => true }: RebootRequest,
  done: Progress['nodes'],
  isIdle: boolean,
): Promise<Facts> {
  const nodes = (await listMembers(kube)).map((member) =>
    factsOf(member, {
      isChosen: isChosen(member.node, member.isControlPlane),
      isCurrent: isDoneLately(done[member.name]),
    }),
  )
  return withEtcd(kube, nodes, isIdle)
}

/** Told by the boot id, since a Node stays Ready for a while without its kubelet. */
async function reboot(kube: Kube, shell: NodeShell, context: StepContext, limitMs: number): Promise<void> {
  let isAsked = false
  await pollUntilDone(context, limitMs, async () => {
    const node = await requireNode(kube, context.node)
    const bootId = node.status?.nodeInfo?.bootID ?? ''
    const [ticket, before] = node.metadata?.annotations?.[BOOT_ANNOTATION]?.split(' ') ?? []
    if (ticket === context.ticket && before !== bootId) return undefined
    if (ticket !== context.ticket) {
      await kube.patch(nodePath(context.node), {
        metadata: { annotations: { [BOOT_ANNOTATION]: `${context.ticket} ${bootId}` } },
      })
    }
    if (isAsked || !isNodeReachable(node)) return 'waiting for it to come back'
    await shell
      .whenUp(
        context,
        limitMs,
        async () => void (isAsked = (await shell.run('handover.sh', ['reboot_once', bootId])) === ''),
      )
      // The task pod did not outlive a reboot that an earlier run had begun.
      .catch((error: unknown) => (hasCode(error, 'installer-failed') ? undefined : Promise.reject(error)))
    return 'rebooting'
  })
}

function rebootJob(
  kube: Kube,
  request: RebootRequest,
  { nodes }: Progress,
  { stepTimeoutMs: limitMs }: Policy,
  options: RebootOptions,
): Job {
  const shells = new NodeShells(kube, options)
  const { hook: bytes } = request
  const hook: Step = async (context) => {
    const files = bytes && [{ path: 'hook', mode: 0o700, bytes }]
    if (files)
      await shells
        .of(context)
        .runTask(context, limitMs, { id: `hook-${context.ticket}`, scripts: ['hook.sh'], settings: {}, files })
  }
  return {
    observe: (isIdle) => observe(kube, request, nodes, isIdle),
    steps: {
      drain: drainStep(kube, options),
      hook,
      reboot: (context) => reboot(kube, shells.of(context), context, limitMs),
      ready: readyStep(kube, limitMs),
    },
    async after(context, failure) {
      await liftCordon(kube, context, limitMs, failure)
      await shells.close(context)
    },
  }
}

/** Resumes a reboot with the same hook that was cut short. A node that fails is not rebooted again by itself. */
export async function rebootNodes(kube: Kube, request: RebootRequest, options: RebootOptions): Promise<RebootPlan> {
  const goal = { kind: 'reboot', goal: request.hook ? `with hook ${sha256(request.hook).slice(0, 8)}` : 'of nodes' }
  async function examine(): Promise<{ plan: RebootPlan; policy: Policy }> {
    const [members, record] = [await listMembers(kube), await readProgress(kube)]
    const facts = await observe(kube, request, record?.goal === goal.goal ? record.nodes : {}, true)
    const workers = facts.nodes.filter(({ isChosen, isControlPlane }) => isChosen && !isControlPlane)
    const policy = policyOf(
      { ...options, maxAttempts: 1 },
      resolveMaxUnavailable(workers.length, request.maxUnavailable),
    )
    const nodes = await rehearse(kube, goal, facts, policy)
    const going = members.filter(({ name }) => nodes.includes(name))
    return { plan: { nodes, warnings: await warningsOfDraining(kube, going, members, options) }, policy }
  }
  if (options.dryRun) return (await examine()).plan
  const { plan, policy } = await planForRun(kube, options, examine)
  await options.onPlan?.(plan)
  await underLock(kube, goal, { ...options, policy }, (progress) => rebootJob(kube, request, progress, policy, options))
  return plan
}
