// Processes that outlive the command that started them, each remembered in a file.
import { readFileSync, writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { errorCode, OperatorError } from '../common/errors.ts'

const STOP_GRACE_MS = 10_000
const POLL_MS = 25

function readIfThere(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8')
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ESRCH') return undefined
    throw error
  }
}

/** Process ids are reused; with the start time and the host's boot they name one process only. */
function identityOf(pid: number): string | undefined {
  const stat = readIfThere(`/proc/${pid}/stat`)
  if (!stat) return undefined
  // The program's name comes first, in brackets, and may itself hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
  const [state, threads, startTime] = [fields[0], fields[17], fields[19]]
  // The first thread can be a zombie while others still hold the process's files.
  if (state === 'Z' && Number(threads) <= 1) return undefined
  return `${pid} ${startTime} ${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8')}`
}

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
    const deadline = Date.now() + STOP_GRACE_MS
    while (runningProcess(file) !== undefined && Date.now() < deadline) await sleep(POLL_MS)
  }
  const pid = runningProcess(file)
  if (pid === undefined) return
  throw new OperatorError('lab-process-stuck', `process ${pid} of the lab does not end, even when killed`, {
    hint: 'run "metalman lab down" again once it has',
  })
}
