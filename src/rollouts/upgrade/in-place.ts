// Upgrades nodes where they stand: kubeadm, drain, kubelet, Ready, uncordon.
import type { NodeBinary } from '../../api/binaries-schema.ts'
import type { Architecture } from '../../api/machine-schema.ts'
import { cordon, evictPods, uncordon } from '../../cluster/drain.ts'
import { hasCode, OperatorError } from '../../common/errors.ts'
import { binaryPath, prepareBinaries } from '../../images/binaries/prepare.ts'
import type { Kube } from '../../kube/client.ts'
import type { Job, NodeReport, Policy, Step, StepContext } from '../engine.ts'
import { listMembers, requireMember, whyUnready } from '../facts.ts'
import { retryTransient, pollUntilDone } from '../step-wait.ts'
import { NodeShells, observerOf, readThroughOutage, type RolloutOptions, underLock } from '../session.ts'
import {
  architectureOf,
  examine,
  mustApply,
  upgradeFacts,
  upgradeGoal,
  type UpgradePlan,
  type UpgradeRequest,
} from './plan.ts'
import { versionsOn } from './versions.ts'

const KUBELET_WAIT_MS = 300_000
export const DRAIN_TIMEOUT_MS = 3_600_000

export interface UpgradeOptions extends RolloutOptions {
  /** Where the binaries are kept. */
  cacheDir: string
  /** A mirror's URL or a folder. By default upstream. */
  source?: string
  drainTimeoutMs?: number
  /** Told the plan once nothing stands in its way. May throw to stop there. */
  onPlan?: (plan: UpgradePlan) => void | Promise<void>
}

export interface UpgradeResult extends UpgradePlan {
  nodes: NodeReport[]
}

type Binaries = (architecture: Architecture) => Promise<NodeBinary[]>

function binariesFor(version: string, options: UpgradeOptions): Binaries {
  const prepared = new Map<Architecture, Promise<NodeBinary[]>>()
  const { cacheDir, source } = options
  return (architecture) => {
    const request = { version, architecture, source, withoutRuntime: true }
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
    drain: (context) =>
      pollUntilDone(context, options.drainTimeoutMs ?? DRAIN_TIMEOUT_MS, async () => {
        const { node } = await requireMember(kube, context.node)
        await cordon(kube, node, 'upgrade')
        return evictPods(kube, node)
      }).catch((error: unknown) => {
        if (!hasCode(error, 'gave-up')) throw error
        throw new OperatorError('drain-timed-out', `the drain ${error.message}`, { retry: 'futile' })
      }),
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
    // A node that was rolled back takes pods again. One that is not Ready keeps its cordon until a rerun or an abort.
    async after(context, failure) {
      const member = await memberOf(context)
      if (!failure || !whyUnready(member)) await retryTransient(context, limitMs, () => uncordon(kube, member.node))
      await shells.close(context)
    },
  }
}

/** Touches only the cluster, never the store. */
export async function upgradeInPlace(
  kube: Kube,
  request: UpgradeRequest,
  options: UpgradeOptions,
): Promise<UpgradeResult> {
  const { plan, policy, members } = await readThroughOutage(options, () => examine(kube, request, options))
  const { version } = plan
  await options.onPlan?.(plan)
  if (members.length === 0) return { ...plan, nodes: [] }
  const binaries = binariesFor(version, options)
  for (const member of members) await binaries(architectureOf(member))
  const job = upgradeJob(kube, { ...request, version }, binaries, policy, options)
  return { ...plan, nodes: await underLock(kube, upgradeGoal(version), { ...options, policy }, () => job) }
}
