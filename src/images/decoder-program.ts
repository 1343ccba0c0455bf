import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { open } from 'node:fs/promises'
import { OperatorError } from '../common/errors.ts'
import { invalidImage } from './limits.ts'

/** Yields what `program -dc` makes of a file. Returns false, having yielded nothing, if there is no such program. */
export async function* inflateByProgram(program: 'xz' | 'zstd', path: string): AsyncGenerator<Uint8Array, boolean> {
  const file = await open(path)
  // PATH alone: both programs take further options from the environment.
  const child = spawn(program, ['-dc'], { env: { PATH: process.env.PATH }, stdio: [file.fd, 'pipe', 'pipe'] })
  let complaint = ''
  child.stderr?.on('data', (text: Buffer) => (complaint = `${complaint}${text.toString()}`.slice(-500)))
  const closed = new Promise((resolve) => child.once('close', resolve))
  try {
    if (!(await once(child, 'spawn').catch(() => false))) return false
    yield* child.stdout ?? []
    await closed
    if (child.exitCode === 0) return true
    const reason = child.signalCode ?? complaint.trim().split(/: |\n/).at(-1)?.trim().toLowerCase()
    if (child.signalCode || /memory/i.test(complaint)) {
      throw new OperatorError('decoder-failed', `${program} could not finish (${reason})`, { hint: 'free some memory' })
    }
    throw invalidImage(`its ${program} data is damaged (${reason})`)
  } finally {
    child.kill()
    await file.close()
  }
}
