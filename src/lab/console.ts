// A machine's serial console: a log file and a socket, both of which last across power cycles.
import { once } from 'node:events'
import { open } from 'node:fs/promises'
import { connect, createServer, type Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import { OperatorError } from '../common/errors.ts'
import { plainTextDecoder } from '../common/terminal-text.ts'
import { sleep } from '../common/wait.ts'
import type { MachineFiles } from './record.ts'

/** A viewer that falls this far behind is dropped, so that it never holds the guest up. */
const MAX_BACKLOG_BYTES = 1 << 20
const READ_BYTES = 1 << 16
const POLL_MS = 100

/** A socket's path may have only 107 bytes, so it is reached through a descriptor of its folder. */
const socketIn = (folder: { fd: number }): string => `/proc/self/fd/${folder.fd}/console.sock`

export interface ConsoleServer extends AsyncDisposable {
  attach: (port: Duplex) => void
}

export async function serveConsole(files: MachineFiles): Promise<ConsoleServer> {
  const folder = await open(files.dir)
  // A full disk costs the log, not the machine.
  const log = (await open(files.consoleLog, 'a', 0o600)).createWriteStream().on('error', () => {})
  const viewers = new Set<Socket>()
  let serial: Duplex | undefined
  const server = createServer((viewer) => {
    viewers.add(viewer)
    viewer.on('data', (keys) => serial?.writable && serial.write(keys))
    viewer.on('error', () => {}).on('close', () => viewers.delete(viewer))
  })
  await once(server.listen(socketIn(folder)), 'listening')
  return {
    attach(port) {
      serial = port.on('data', (output: Buffer) => {
        log.write(output)
        for (const viewer of viewers) {
          if (viewer.writableLength > MAX_BACKLOG_BYTES) viewer.destroy()
          else viewer.write(output)
        }
      })
    },
    async [Symbol.asyncDispose]() {
      for (const viewer of viewers) viewer.destroy()
      await new Promise((resolve) => server.close(resolve))
      await new Promise((resolve) => log.end(resolve))
      await folder.close()
    },
  }
}

export async function connectConsole(files: MachineFiles): Promise<Socket> {
  await using folder = await open(files.dir)
  try {
    const socket = connect(socketIn(folder))
    await once(socket, 'connect')
    return socket
  } catch (cause) {
    throw new OperatorError('lab-stopped', "cannot reach the console: the lab's supervisor is not running", {
      hint: 'run "metalman lab down", then "metalman lab up"',
      cause,
    })
  }
}

/** The log as plain text. At its end, waits for more for as long as `follow` says so. */
export async function* readConsoleLog(files: MachineFiles, follow = (): boolean => false): AsyncGenerator<string> {
  await using log = await open(files.consoleLog)
  const buffer = Buffer.alloc(READ_BYTES)
  const decode = plainTextDecoder()
  for (;;) {
    const isLast = !follow()
    const { bytesRead } = await log.read(buffer, 0, READ_BYTES, null)
    if (bytesRead === 0 && isLast) return
    if (bytesRead === 0) await sleep(POLL_MS)
    yield decode(buffer.subarray(0, bytesRead))
  }
}
