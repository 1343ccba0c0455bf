import type { InstallStatus } from '../../api/install-status.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { steadyNow } from '../../common/clock.ts'
import { formatDuration } from '../../common/duration.ts'
import { InputError, OperatorError, TimeoutError } from '../../common/errors.ts'
import type { MachineChanges } from '../machine-changes.ts'
import type { StageContext } from '../operations/stages.ts'

export interface InstallWait {
  /** How long the machine may go without news. */
  silenceMs: number
  /** What that silence means; "for 20m" is added. */
  silence: string
  isThere: (install: InstallStatus, machine: Machine) => boolean
}

/**
 * Throws the fault that the machine reported, or a time-out. Only the time in which this process has listened counts,
 * so that a server that was down or paused does not blame the machine.
 */
export async function waitForInstall(
  changes: MachineChanges,
  context: StageContext,
  { silenceMs, silence, isThere }: InstallWait,
): Promise<void> {
  let [lastNews, deadline] = ['', 0]
  await changes.until(context.machine.metadata.name, context.signal, async () => {
    const machine = await context.currentMachine()
    const install = machine.status?.install
    if (!install || install.operationUid !== context.operation.metadata.uid) {
      throw new InputError('install-lost', "the machine's record of this install is gone")
    }
    const { fault, message } = install
    if (install.stage === 'Failed') throw new InputError('install-failed', message ?? 'the install failed')
    if (fault) throw new (fault.final ? InputError : OperatorError)(fault.code, fault.message)
    if (isThere(install, machine)) return 'done'
    if (install.stage === 'Prepared') throw new OperatorError('install-interrupted', 'the attempt was interrupted')
    if (install.updatedAt !== lastNews) [lastNews, deadline] = [install.updatedAt, steadyNow() + silenceMs]
    if (steadyNow() < deadline) return deadline - steadyNow()
    const lastWords = message ? `; its last report was "${message}"` : ''
    throw new TimeoutError('timed-out', `${silence} for ${formatDuration(silenceMs)}${lastWords}`)
  })
}
