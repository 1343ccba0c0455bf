import { hasApi, siteInCharge } from '../../api/cluster.ts'
import { backUpAndPrune, listBackups } from '../../cluster/backups/backups.ts'
import { noteOnCluster } from '../../cluster/refresh.ts'
import { steadyNow } from '../../common/clock.ts'
import { parseDuration } from '../../common/duration.ts'
import { describeError, OperatorError } from '../../common/errors.ts'
import type { ControllerContext } from '../context.ts'
import type { Reconcile } from '../loop.ts'

const RETRY_MS = 60_000

/** The folder is the record, so a restart neither skips a backup nor repeats one. */
export function backupReconciler({ store, fleet, site, report }: ControllerContext): Reconcile {
  const failedAt = new Map<string, number>()
  return async (name, signal) => {
    const cluster = await store.get('Cluster', name)
    const every = cluster?.spec.backups?.every
    if (!cluster || !every || !hasApi(cluster) || siteInCharge(name, fleet.everywhere()) !== site) return
    const [everyMs, type, service] = [parseDuration(every), 'BackedUp', 'backups']
    const pauseMs = (failedAt.get(name) ?? -Infinity) + RETRY_MS - steadyNow()
    if (pauseMs > 0) return { requeueAfterMs: pauseMs }
    try {
      const ages = (await listBackups(store, cluster))
        .filter(({ occasion }) => occasion === 'scheduled')
        .map(({ takenAt }) => Date.now() - Date.parse(takenAt))
      // One from the future was taken under a wrong clock.
      const ageMs = Math.min(...ages.filter((age) => age >= 0))
      if (ageMs < everyMs) return { requeueAfterMs: everyMs - ageMs }
      const message = `cluster "${name}" is backed up in ${await backUpAndPrune(store, cluster, 'scheduled', signal)}`
      report({ service, type: 'backed-up', level: 'info', message })
      await noteOnCluster(store, cluster, { type, status: 'True', reason: 'BackedUp', message })
      return { requeueAfterMs: everyMs }
    } catch (error) {
      if (signal.aborted || !(error instanceof OperatorError)) throw error
      failedAt.set(name, steadyNow())
      const message = describeError(error)
      report({ service, type: 'backup-failed', level: 'error', message })
      await noteOnCluster(store, cluster, { type, status: 'False', reason: 'BackupFailed', message })
      return { requeueAfterMs: RETRY_MS }
    }
  }
}
