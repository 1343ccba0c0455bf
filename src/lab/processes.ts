// Processes that outlive the command that started them, each remembered in a file.
import { writeFileSync } from 'node:fs'
import { errorCode, OperatorError } from '../common/errors.ts'
import { identityOf, readIfThere } from '../common/process-identity.ts'
import { poll } from '../common/wait.ts'

const UNTIL_GONE = { everyMs: 25, limitMs: 10_000 }

/** Synchronous, so that nothing comes between starting a process and remembering it. */
export function recordProcess(file: string, pid: number | undefined): void {
  writeFileSync(file, (pid && identityOf(pid)) || '', { mode: 0o600 })
}

/** The id of the recorded process, if that very process still runs. */
export function runningProcess(file: string): number | undefined {
  const recorded = readIfThere(file) ?? ''
  const pid = Number.parseInt(recorded, 10)
  return pid > 1 && identityOf(pid) === recorded ? pid : undefined
}

/** Asks the recorded process to end, kills it if it lingers, and resolves once it is gone. */
export async function stopProcess(file: string): Promise<void> {
  for (const signal of ['SIGTERM', 'SIGKILL']) {
    const pid = runningProcess(file)
    if (pid === undefined) return
    try {
      process.kill(pid, signal)
    } catch (error) {
      if (errorCode(error) !== 'ESRCH') throw error
    }
    await poll(UNTIL_GONE, () => runningProcess(file) === undefined)
  }
  const pid = runningProcess(file)
  if (pid === undefined) return
  throw new OperatorError('lab-process-stuck', `process ${pid} of the lab does not end, even when killed`, {
    hint: 'run "metalman lab down" again once it has',
  })
}
