import { readFileSync } from 'node:fs'
import { errorCode } from './errors.ts'

export function readIfThere(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8')
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ESRCH') return undefined
    throw error
  }
}

/** Process ids are reused; with the start time and the host's boot they name one process only. */
export function identityOf(pid: number): string | undefined {
  const stat = readIfThere(`/proc/${pid}/stat`)
  if (!stat) return undefined
  // The program's name comes first, in brackets, and may itself hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
  const [state, threads, startTime] = [fields[0], fields[17], fields[19]]
  // The first thread can be a zombie while others still hold the process's files.
  if (state === 'Z' && Number(threads) <= 1) return undefined
  return `${pid} ${startTime} ${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8')}`
}
