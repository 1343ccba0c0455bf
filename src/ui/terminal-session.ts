import type { Duplex } from 'node:stream'

/** Ctrl-] */
const LEAVE_KEY = 0x1d
/** Undoes what firmware leaves set: colours, a hidden cursor, no line wrapping. */
const RESTORE_SCREEN = '\x1b[0m\x1b[?25h\x1b[?7h\n'

/** Joins the terminal to a serial line, key by key, until Ctrl-], a signal or the line's end. */
export async function joinTerminal(line: Duplex, signal: AbortSignal): Promise<'left' | 'closed'> {
  const { stdin, stdout } = process
  stdin.setRawMode(true)
  try {
    return await new Promise((resolve) => {
      signal.addEventListener('abort', () => resolve('left'))
      line.on('error', () => {}).on('close', () => resolve('closed'))
      line.on('end', () => resolve('closed'))
      line.pipe(stdout, { end: false })
      stdin.on('data', (keys: Buffer) => {
        const end = keys.indexOf(LEAVE_KEY)
        line.write(end < 0 ? keys : keys.subarray(0, end))
        if (end >= 0) resolve('left')
      })
    })
  } finally {
    line.destroy()
    stdin.setRawMode(false).pause()
    stdout.write(RESTORE_SCREEN)
  }
}
