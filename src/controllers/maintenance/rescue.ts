// HostRescue. It lasts until the operator leaves, so that nothing else acts on the machine meanwhile.
import { powerOff } from '../../bmc/power.ts'
import { Drain } from '../../cluster/drain.ts'
import { drainForAbsence } from '../../cluster/leave.ts'
import { hasCode } from '../../common/errors.ts'
import { endMaintenance } from '../../install/session.ts'
import { disarmingOf, hasBmc } from '../install/netbooting.ts'
import { departure, persevere } from '../install/node-stages.ts'
import type { ReplaceOptions } from '../install/replace.ts'
import { on, type Procedure, type Stage, type StageContext, uidOf } from '../operations/stages.ts'
import { bootingStages, tell, waitForMaintenance } from './booting.ts'

/** It asks every few seconds, and then unmounts what it has. */
const ANSWER_MS = 60_000
/** The operator may have rebooted it into its own system. */
const SHUTDOWN_GRACE_MS = 60_000

/** The rescue system reboots by itself. Only a machine that does not answer has its power cut. */
async function leave(options: ReplaceOptions, context: StageContext): Promise<void> {
  const silence = 'the rescue system has not answered'
  try {
    await waitForMaintenance(options, context, {
      isThere: ({ stage }) => stage === 'Ended',
      silenceMs: ANSWER_MS,
      silence,
    })
  } catch (error) {
    if (context.signal.aborted || !hasCode(error, 'timed-out')) throw error
    context.warn(`${silence}; ${hasBmc(context.machine) ? 'power-cycling it' : 'reset it by hand'}`)
    if (hasBmc(context.machine)) await powerOff(await context.bmc(), { ...context, gracePeriodMs: SHUTDOWN_GRACE_MS })
    await tell(options, context, { type: 'ended' })
  }
}

export function rescueProcedure(options: ReplaceOptions, controlPlane: Record<'before' | 'after', Stage>): Procedure {
  const drain: Stage = {
    name: 'Draining',
    limitMs: 'own',
    appliesTo: ({ status }) => status?.node !== undefined,
    run(context) {
      const pods = new Drain(context.operation.spec.parameters)
      return persevere(context, (machine) => drainForAbsence(departure(options, context, machine), pods))
    },
  }
  const turn: Stage = {
    ...controlPlane.before,
    run: async (context) => (context.operation.spec.parameters?.force ? undefined : controlPlane.before.run(context)),
  }
  return {
    stages: [
      ...bootingStages(options, 'rescue', [turn, drain]),
      {
        name: 'Rescuing',
        limitMs: 'own',
        isTriedOnce: true,
        run: (context) => waitForMaintenance(options, context, { isThere: ({ isLeaving }) => isLeaving === true }),
      },
      { name: 'LeavingRescue', run: (context) => leave(options, context) },
      { ...on, name: 'Restarting', appliesTo: hasBmc },
      { name: 'Closing', run: (context) => endMaintenance(disarmingOf(options, context), uidOf(context)) },
      controlPlane.after,
    ],
    giveUp: (context, cause) => endMaintenance(disarmingOf(options, context, cause), uidOf(context)),
  }
}
