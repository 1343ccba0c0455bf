// Upgrades nodes where they stand: kubeadm, drain, kubelet, Ready, uncordon.
import type { NodeBinary } from '../../api/binaries-schema.ts'
import type { Architecture } from '../../api/machine-schema.ts'
import { type Facts, readProgress } from '../../cluster/rollout-progress.ts'
import { binaryPath, prepareBinaries } from '../../images/binaries/prepare.ts'
import type { Kube } from '../../kube/client.ts'
import { type DrainOptions, drainStep, liftCordon } from '../drain-step.ts'
import type { Job, NodeReport, Policy, Step, StepContext } from '../engine.ts'
import { factsOf, listMembers, requireMember, whyUnready, withEtcd } from '../facts.ts'
import { retryTransient, pollUntilDone } from '../step-wait.ts'
import { NodeShells, observerOf, planForRun, readThroughOutage, type RolloutOptions, underLock } from '../session.ts'
import {
  architectureOf,
  chosenOf,
  componentsGoal,
  examine,
  mustApply,
  upgradeFacts,
  upgradeGoal,
  type UpgradePlan,
  type UpgradeRequest,
} from './plan.ts'
import { hasComponentsAt, requireNoneBehind, versionsOn } from './versions.ts'

const KUBELET_WAIT_MS = 300_000

export interface UpgradeOptions extends RolloutOptions, DrainOptions {
  /** Where the binaries are kept. */
  cacheDir: string
  /** A mirror's URL or a folder. By default upstream. */
  source?: string
  /** Nothing is downloaded. */
  isOffline?: boolean
  /** Runs once all checks have passed, before the first node is touched. */
  beforeStart?: (start: UpgradeStart) => Promise<void>
  /** Of a cluster in the store, takes no backup first. */
  skipBackup?: boolean
  /** Told the plan once nothing stands in its way. May throw to stop there. */
  onPlan?: (plan: UpgradePlan) => void | Promise<void>
}

export interface UpgradeStart {
  version: string
  architectures: Architecture[]
  /** A control plane is about to be changed, and none has been yet. */
  needsBackup: boolean
}

export interface UpgradeResult extends UpgradePlan {
  nodes: NodeReport[]
}

type Binaries = (architecture: Architecture) => Promise<NodeBinary[]>

function binariesOf(version: string, options: UpgradeOptions): Binaries {
  const prepared = new Map<Architecture, Promise<NodeBinary[]>>()
  const { cacheDir, source, isOffline } = options
  return (architecture) => {
    const request = { version, architecture, source, isOffline, withoutRuntime: true }
    const watcher = { cacheDir, signal: observerOf(options).signal, onProgress: () => undefined }
    if (!prepared.has(architecture))
      options.onNote?.(`fetching and verifying Kubernetes ${version} for ${architecture}`)
    const binaries = prepared.get(architecture) ?? prepareBinaries(request, watcher)
    prepared.set(architecture, binaries)
    return binaries
  }
}

function upgradeJob(
  kube: Kube,
  request: UpgradeRequest,
  binaries: Binaries,
  policy: Policy,
  options: UpgradeOptions,
): Job {
  const { version } = request
  const { stepTimeoutMs: limitMs } = policy
  const shells = new NodeShells(kube, options)
  const memberOf = (context: StepContext): ReturnType<typeof requireMember> =>
    retryTransient(context, limitMs, () => requireMember(kube, context.node))
  const task = (context: StepContext, name: string, settings: Record<string, string | number>): Promise<void> =>
    shells.of(context).runTask(context, limitMs, {
      id: `upgrade-${name}-${context.ticket}`,
      scripts: [`upgrade-${name}.sh`, 'kubelet-unit.sh'],
      settings: { VERSION: version, NODE: context.node, ...settings },
    })

  const steps: Record<string, Step> = {
    async programs(context) {
      for (const { name, sha256 } of await binaries(architectureOf(await memberOf(context)))) {
        const to = { path: `/opt/metalman/${version}/${name}`, sha256 }
        await shells.of(context).sendBinary(context, limitMs, binaryPath(options.cacheDir, sha256), to)
      }
    },
    async kubeadm(context) {
      const members = await retryTransient(context, limitMs, () => listMembers(kube))
      await task(context, 'kubeadm', { APPLY: mustApply(await memberOf(context), members, version) ? 'yes' : '' })
    },
    drain: drainStep(kube, options),
    // The node must decide before we stop waiting for it.
    kubelet: (context) =>
      task(context, 'kubelet', { WAIT_SECONDS: Math.ceil(Math.min(KUBELET_WAIT_MS, limitMs / 2) / 1000) }),
    ready: (context) =>
      pollUntilDone(context, limitMs, async () => {
        const member = await requireMember(kube, context.node)
        const stale = versionsOn(member).find((found) => found !== version)
        return whyUnready(member) ?? (stale && `it still reports ${stale}`)
      }),
  }

  return {
    observe: async (isIdle) => upgradeFacts(kube, await listMembers(kube), request, isIdle),
    steps,
    async after(context, failure) {
      await liftCordon(kube, context, limitMs, failure)
      await shells.close(context)
    },
  }
}

/** The first of two passes, which leaves the kubelets alone: none may be newer than any API server. */
function componentsJob(kube: Kube, request: UpgradeRequest, whole: Job, limitMs: number): Job {
  const ready: Step = (context) =>
    pollUntilDone(context, limitMs, async () => {
      const member = await requireMember(kube, context.node)
      return whyUnready(member) ?? (hasComponentsAt(member, request.version) ? undefined : 'its pods are still old')
    })
  async function observe(isIdle: boolean): Promise<Facts> {
    const members = await listMembers(kube)
    const chosen = chosenOf(members, request).filter(({ isControlPlane }) => isControlPlane)
    const nodes = members.map((one) =>
      factsOf(one, { isChosen: chosen.includes(one), isCurrent: hasComponentsAt(one, request.version) }),
    )
    return withEtcd(kube, nodes, isIdle)
  }
  const own = Object.entries(whole.steps).filter(([name]) => name === 'programs' || name === 'kubeadm')
  return { ...whole, observe, steps: { ...Object.fromEntries(own), ready } }
}

/** Touches only the cluster, never the store. */
export async function upgradeInPlace(
  kube: Kube,
  request: UpgradeRequest,
  options: UpgradeOptions,
): Promise<UpgradeResult> {
  const { plan, policy, members, hasTwoPasses } = await planForRun(kube, options, () => examine(kube, request, options))
  const { version } = plan
  await options.onPlan?.(plan)
  if (members.length === 0) return { ...plan, nodes: [] }
  const binaries = binariesOf(version, options)
  for (const member of members) await binaries(architectureOf(member))
  const isResumed = (await readThroughOutage(options, () => readProgress(kube)))?.kind === 'upgrade'
  const architectures = [...new Set(members.map(architectureOf))]
  await options.beforeStart?.({
    version,
    architectures,
    needsBackup: !isResumed && members.some((one) => one.isControlPlane),
  })
  const job = upgradeJob(kube, { ...request, version }, binaries, policy, options)
  if (hasTwoPasses) {
    const first = componentsJob(kube, { ...request, version }, job, policy.stepTimeoutMs)
    await underLock(kube, componentsGoal(version), { ...options, policy }, () => first)
    requireNoneBehind(version, await readThroughOutage(options, () => listMembers(kube)))
  }
  return { ...plan, nodes: await underLock(kube, upgradeGoal(version), { ...options, policy }, () => job) }
}
