// Control planes reboot one at a time, under the cluster's lock, each once the last is back.
import { controlPlaneOf } from '../../api/cluster.ts'
import { bmcOf } from '../../api/machine.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { wasStopped } from '../../api/operation.ts'
import { holdsLock, releaseLock, takeLock } from '../../cluster/control-plane-lock.ts'
import { heartbeatOf, restartObstacle, whyNotBack } from '../../cluster/restart.ts'
import { steadyNow } from '../../common/clock.ts'
import { formatDuration } from '../../common/duration.ts'
import { describeError, InputError, isFrom, TimeoutError } from '../../common/errors.ts'
import { poll } from '../../common/wait.ts'
import { peekOperation } from '../../store/store.ts'
import type { ControllerContext } from '../context.ts'
import { type Stage, type StageContext, uidOf } from './stages.ts'

type Options = Pick<ControllerContext, 'store' | 'clusters' | 'fleet'> & { joinTimeoutMs: number }

const ROUND_MS = 2000

/** The API may be at the address of the one that is down, and its silence would then pass for a dead cluster. */
async function refuseAfterLoss({ store, fleet }: Options, { operation }: StageContext, cluster: string): Promise<void> {
  const { targets = [] } = (await peekOperation(store, operation.metadata.name))?.status ?? {}
  for (const target of targets.filter((one) => one.phase === 'Failed' && wasStopped(one))) {
    const other = fleet.named(target.machineRef)
    if (!other || controlPlaneOf(other) !== cluster) continue
    throw new InputError('would-break-cluster', `not rebooted, since control plane ${target.machineRef} is not back`)
  }
}

async function awaitTurn(options: Options, context: StageContext): Promise<void> {
  const { store, clusters, joinTimeoutMs } = options
  const { machine, operation, signal, progress, warn } = context
  const cluster = controlPlaneOf(machine) ?? ''
  const purpose = { operationUid: uidOf(context), operation: operation.metadata.name }
  let deadline: number | undefined
  await poll({ everyMs: ROUND_MS, signal }, async () => {
    await context.currentMachine()
    try {
      const kube = await clusters.connect(cluster)
      const holder = await takeLock(store, cluster, machine, { ...purpose, kube })
      if (holder) return progress(`waiting for ${holder}`)
      await refuseAfterLoss(options, context, cluster)
      const obstacle = await restartObstacle(kube, machine)
      if (!obstacle) return true
      // So that a sick member can go first.
      await releaseLock(store, cluster, machine)
      if (steadyNow() < (deadline ??= steadyNow() + joinTimeoutMs)) return progress(`waiting, since ${obstacle}`)
      throw new InputError('would-break-cluster', `not rebooted, since ${obstacle}`, {
        hint: `repair the other members, or run "metalman machine power ${machine.metadata.name} cycle"`,
      })
    } catch (error) {
      if (!isFrom(error, 'kube')) throw error
      await refuseAfterLoss(options, context, cluster)
      // A reboot may be the cure for a cluster that is down, and no one member could come back alone.
      warn(`rebooting it although its cluster does not answer: ${describeError(error)}`)
      await releaseLock(store, cluster, machine)
      return true
    }
  })
}

async function awaitReturn({ store, clusters, joinTimeoutMs }: Options, context: StageContext): Promise<void> {
  const { machine, signal, progress } = context
  const cluster = controlPlaneOf(machine) ?? ''
  if (!(await holdsLock(store, cluster, machine, uidOf(context)))) return
  const deadline = steadyNow() + joinTimeoutMs
  let stale: string | undefined
  await poll({ everyMs: ROUND_MS, signal }, async () => {
    const obstacle = await clusters
      .connect(cluster)
      .then(async (kube) => whyNotBack(kube, machine, (stale ??= await heartbeatOf(kube, machine))))
      .catch((error: unknown) => (isFrom(error, 'kube') ? error.message : Promise.reject(error)))
    if (!obstacle) return true
    if (steadyNow() < deadline) return progress(obstacle)
    throw new TimeoutError('timed-out', `it is not back after ${formatDuration(joinTimeoutMs)}: ${obstacle}`)
  })
  await releaseLock(store, cluster, machine)
}

export function controlPlaneRebootStages(options: Options): Record<'before' | 'after', Stage> {
  const appliesTo = (machine: Machine): boolean => Boolean(controlPlaneOf(machine) && bmcOf(machine))
  const shared = { limitMs: 'own', appliesTo } as const
  return {
    before: { ...shared, name: 'WaitingControlPlane', run: (context) => awaitTurn(options, context) },
    after: { ...shared, name: 'WaitingNode', isTriedOnce: true, run: (context) => awaitReturn(options, context) },
  }
}
