import type { Machine } from '../../api/machine-schema.ts'
import type { MachineOperation } from '../../api/operation-schema.ts'
import type { Bmc } from '../../bmc/bmc.ts'
import { powerOff, powerOn } from '../../bmc/power.ts'
import { parseDuration } from '../../common/duration.ts'
import { errorCode, errorMessage } from '../../common/errors.ts'

export interface StageContext {
  operation: MachineOperation
  machine: Machine
  /** One session serves all the stages that follow each other without a pause. */
  bmc: () => Promise<Bmc>
  signal: AbortSignal
  pollMs: number
  warn: (message: string) => void
}

/** Its name is stored before it runs and a restart runs it again, so it must be safe to repeat. */
export interface Stage {
  name: string
  run(context: StageContext): Promise<void>
}

export function gracePeriodOf({ spec }: MachineOperation): number {
  return parseDuration(spec.parameters?.gracePeriod ?? '0')
}

const off: Stage = {
  name: 'WaitingOff',
  run: async (context) =>
    powerOff(await context.bmc(), { ...context, gracePeriodMs: gracePeriodOf(context.operation) }),
}

/** A forgotten override must not decide what the machine boots. */
const clearOverride: Stage = {
  name: 'PoweringOn',
  async run({ bmc, warn }) {
    try {
      const { notes } = await (await bmc()).setBootDevice({ device: 'none', persistent: false })
      for (const note of notes) warn(note)
    } catch (error) {
      if (errorCode(error) !== 'bmc-unsupported') throw error
      warn(errorMessage(error))
    }
  },
}

const on: Stage = { name: 'WaitingOn', run: async (context) => powerOn(await context.bmc(), context) }

/** `on` is reached only once Off was seen and that was stored, so no restart can bring a second power cycle. */
export const STAGES: Record<MachineOperation['spec']['operationKind'], Stage[]> = {
  HostPowerOff: [off],
  HostPowerOn: [clearOverride, on],
  HostReboot: [off, clearOverride, on],
}
