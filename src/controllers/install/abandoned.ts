import { sessionOf } from '../../api/install.ts'
import { bmcOf } from '../../api/machine.ts'
import type { Bmc } from '../../bmc/bmc.ts'
import { openMachineBmc } from '../../bmc/open.ts'
import { TimeoutError } from '../../common/errors.ts'
import type { Report } from '../../common/report.ts'
import { timeLimit } from '../../common/wait.ts'
import { abortInstall, endMaintenance } from '../../install/session.ts'
import { wantedTarget } from '../../install/tokens.ts'
import type { BootDeliveries } from '../../netboot/delivery.ts'
import type { Store } from '../../store/store.ts'
import type { Reconcile } from '../loop.ts'

/** The machine's next install waits meanwhile. */
const DISARM_LIMIT_MS = 60_000

/** Ends a session whose operation was deleted or left behind in another site, lest it install some later day. */
export function abandonedSessionReconciler(store: Store, deliveries: BootDeliveries, report: Report): Reconcile {
  return async (name, stopped) => {
    const machine = await store.get('Machine', name)
    const session = sessionOf(machine?.status)
    if (!machine || !session || (await wantedTarget(store, machine, session))) return
    using limit = timeLimit(DISARM_LIMIT_MS, () => new TimeoutError('bmc-timeout', 'the BMC is silent'), stopped)
    const warn = (message: string): void =>
      report({ service: 'operations', type: 'warning', level: 'warn', message, machine: name })
    let opened: Bmc | undefined
    const open = async (): Promise<Bmc> => (opened = await openMachineBmc(store, machine, { ...limit, warn }))
    const cause = `operation "${session.operation}" was cancelled, or the machine left its site`
    try {
      const disarming = { store, deliveries, machine, warn, bmc: bmcOf(machine) && open }
      if (session.maintenance) await endMaintenance(disarming, session.operationUid)
      else await abortInstall(disarming, session.operationUid, { cause, isCancelled: true })
    } finally {
      await opened?.[Symbol.asyncDispose]()
    }
  }
}
