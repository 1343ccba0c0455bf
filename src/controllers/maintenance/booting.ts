// The stages that take a machine into the rescue system or the eraser. The routes record what it says.
import { sessionOf } from '../../api/install.ts'
import type { Maintenance } from '../../api/install-status.ts'
import { bootsFromMedia } from '../../api/machine.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { maintenanceOf } from '../../api/maintenance.ts'
import { requireOwnBmc } from '../../bmc/ownership.ts'
import { steadyNow } from '../../common/clock.ts'
import { formatDuration } from '../../common/duration.ts'
import { InputError, isFinal, OperatorError, TimeoutError } from '../../common/errors.ts'
import { advanceMaintenance } from '../../install/maintenance/state.ts'
import type { MaintenanceEvent } from '../../install/maintenance/transition.ts'
import { disarm } from '../../install/session.ts'
import { issueToken } from '../../install/tokens.ts'
import { isStoreFailure } from '../../store/store.ts'
import { requireAsShown } from '../install/guards.ts'
import {
  deliver,
  disarmingOf,
  hasBmc,
  netbootLimitMs,
  PREPARE_LIMIT_MS,
  requireDeliverable,
} from '../install/netbooting.ts'
import type { ReplaceOptions } from '../install/replace.ts'
import { off, on, type Stage, type StageContext, uidOf } from '../operations/stages.ts'

const RECHECK_MS = 60_000
/** It ends with the session, and a rescue has no time limit. */
const TOKEN_LIFETIME_MS = 365 * 24 * 3_600_000

export function tell({ store }: ReplaceOptions, context: StageContext, event: MaintenanceEvent): Promise<boolean> {
  return advanceMaintenance(store, context.machine, uidOf(context), event)
}

function ownMaintenance(context: StageContext, machine: Machine): Maintenance {
  const maintenance = maintenanceOf(machine)
  if (maintenance && machine.status?.netboot?.operationUid === uidOf(context)) return maintenance
  throw new InputError('maintenance-failed', "the machine's record of this operation is gone")
}

/** Throws the fault that the machine reported, or a time-out after `silenceMs` with no news. */
export async function waitForMaintenance(
  { changes }: ReplaceOptions,
  context: StageContext,
  wait: { isThere: (maintenance: Maintenance) => boolean; silenceMs?: number; silence?: string },
): Promise<void> {
  const { isThere, silenceMs = Infinity, silence } = wait
  let [lastNews, deadline] = ['', 0]
  await changes.until(context.machine.metadata.name, context.signal, async () => {
    const machine = await context.currentMachine()
    const maintenance = ownMaintenance(context, machine)
    const { fault, updatedAt, stage } = maintenance
    if (isThere(maintenance)) return 'done'
    if (fault) throw new (fault.final ? InputError : OperatorError)(fault.code, fault.message)
    if (stage !== 'Working') requireAsShown(context, machine)
    if (updatedAt !== lastNews) [lastNews, deadline] = [updatedAt, steadyNow() + silenceMs]
    if (steadyNow() < deadline) return Math.min(deadline - steadyNow(), RECHECK_MS)
    throw new TimeoutError('timed-out', `${silence} for ${formatDuration(silenceMs)}`)
  })
}

const hasBegun = ({ stage }: Maintenance): boolean => stage === 'Working' || stage === 'Ended'

async function prepare(options: ReplaceOptions, context: StageContext, purpose: 'rescue' | 'erase'): Promise<void> {
  const { machine, operation, signal, progress } = context
  if (machine.status?.netboot?.operationUid === uidOf(context)) return
  requireAsShown(context, machine)
  requireDeliverable(machine)
  const obstacle = options.obstacle({})
  if (obstacle) throw new InputError('cannot-install', obstacle)
  const netbootImage = await options.preparer.maintenanceImage(machine, { signal, onProgress: progress })
  const event = { type: 'prepared', purpose, operation: operation.metadata.name, netbootImage } as const
  // The session of a cancelled operation must end first.
  await options.changes.until(machine.metadata.name, signal, async () =>
    !sessionOf((await context.currentMachine()).status) && (await tell(options, context, event)) ? 'done' : RECHECK_MS,
  )
}

async function checkBmc({ machines }: ReplaceOptions, { machine, bmc }: StageContext): Promise<void> {
  await requireOwnBmc(await bmc(), machine, machines())
  if (bootsFromMedia(machine)) await (await bmc()).checkMedia()
}

async function arm(options: ReplaceOptions, context: StageContext): Promise<void> {
  const { machine, signal, progress } = context
  const maintenance = ownMaintenance(context, machine)
  if (hasBegun(maintenance)) return
  requireAsShown(context, machine)
  const isNew = maintenance.stage === 'Prepared'
  // Again, since another server may have prepared it, in a cache of its own.
  const netbootImage = await options.preparer.maintenanceImage(machine, { signal, onProgress: progress })
  if (isNew) await issueToken(options.store, machine, uidOf(context), TOKEN_LIFETIME_MS)
  await deliver(options.deliveries, context, machine, async (delivered) => {
    return !isNew || tell(options, context, { type: 'armed', netbootImage, ...delivered })
  })
}

/** A failed attempt is withdrawn in the same write that checks that it has not begun. */
async function awaitStart(options: ReplaceOptions, context: StageContext): Promise<void> {
  if (!hasBmc(context.machine)) context.progress('it has no BMC: power it on, and have it boot from the network')
  const silenceMs = netbootLimitMs(context.machine, options.netbootTimeoutMs)
  try {
    await waitForMaintenance(options, context, { isThere: hasBegun, silenceMs, silence: 'it did not netboot' })
  } catch (error) {
    if (context.signal.aborted || isFinal(error) || isStoreFailure(error)) throw error
    if (await tell(options, context, { type: 'retried' })) throw error
  }
}

/** `leave` are the stages by which a node makes ready to lose its power. */
export function bootingStages(options: ReplaceOptions, purpose: 'rescue' | 'erase', leave: Stage[]): Stage[] {
  const withBmcOnly = (stage: Stage): Stage => ({
    ...stage,
    appliesTo: (machine) => hasBmc(machine) && (stage.appliesTo?.(machine) ?? true),
    async run(context) {
      if (hasBegun(ownMaintenance(context, context.machine))) return
      requireAsShown(context, context.machine)
      await stage.run(context)
    },
  })
  const check = (context: StageContext): Promise<void> => checkBmc(options, context)
  return [
    { name: 'Preparing', limitMs: PREPARE_LIMIT_MS, run: (context) => prepare(options, context, purpose) },
    withBmcOnly({ name: 'CheckingBmc', appliesTo: ({ status }) => status?.node !== undefined, run: check }),
    ...leave,
    withBmcOnly({ ...off, run: (context) => check(context).then(() => off.run(context)) }),
    { name: 'PoweringOn', run: (context) => arm(options, context) },
    withBmcOnly(on),
    { name: 'WaitingInstaller', limitMs: 'own', retryFrom: off.name, run: (context) => awaitStart(options, context) },
    { name: 'ClearingOverride', run: (context) => disarm(disarmingOf(options, context), uidOf(context)) },
  ]
}
