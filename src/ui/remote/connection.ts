// One run of the user's own ssh, up to the jump host's greeting.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Writable } from 'node:stream'
import { OperatorError } from '../../common/errors.ts'
import { unlessAborted } from '../../common/wait.ts'
import type { Host } from './address.ts'
import { type Greeting, objectsIn, PROTOCOL } from './protocol.ts'
import { packageVersion } from './version.ts'

const OPTIONS = ['ConnectTimeout=30', 'ServerAliveInterval=10', 'ServerAliveCountMax=3', 'RemoteCommand=none']
const [SSH_FAILED, NO_SUCH_PROGRAM] = [255, 127]
const SAID_BYTES = 2000

export interface Connection extends Disposable {
  version: string
  input: AsyncGenerator<object, undefined>
  output: Writable
  /** Why it has ended. */
  fault(): Promise<OperatorError>
}

function faultOf({ url }: Host, status: unknown, said: string): OperatorError {
  const lines = said.trim().split(/\r?\n/)
  if (status === NO_SUCH_PROGRAM && /exec: ssh/.test(said)) {
    return new OperatorError('host-unusable', '--host needs ssh', { hint: "install OpenSSH's client" })
  }
  if (status === NO_SUCH_PROGRAM) {
    return new OperatorError('host-unusable', `${url} cannot start metalman: ${lines.at(-1)}`, {
      hint: 'install it there, and put it and node on the PATH that ssh gives to commands',
    })
  }
  if (/there is no command "remote"/.test(said)) {
    return new OperatorError('version-skew', `the metalman on ${url} is too old for --host`, { hint: 'upgrade it' })
  }
  const reason =
    lines
      .slice(-3)
      .join(' ')
      .replace(/^error: /, '') || 'it closed the connection'
  // To ask again with a key that is refused would get this host banned.
  const isRefused = /Permission denied|Host key verification failed/.test(said)
  const isDropped = (status === SSH_FAILED || status === 0 || status === null) && !isRefused
  return new OperatorError(isDropped ? 'host-unreachable' : 'host-unusable', `cannot use ${url}: ${reason}`, {
    hint: `check that "ssh ${url} metalman --version" works`,
  })
}

export async function connectTo(host: Host, signal: AbortSignal): Promise<Connection> {
  const words = ['-T', ...OPTIONS.flatMap((option) => ['-o', option]), ...host.sshWords, 'metalman', 'remote']
  // Ctrl-C reaches every process on the terminal, and ssh must live to pass it on.
  const ssh = spawn('sh', ['-c', 'trap "" INT TERM HUP; exec ssh "$@"', 'sh', ...words])
  let said = ''
  ssh.stdin.on('error', () => {})
  ssh.stderr.on('data', (chunk: Buffer) => (said = (said + String(chunk)).slice(-SAID_BYTES)))
  const closed = once(ssh, 'close')
  const input = objectsIn(ssh.stdout)
  const fault = async (): Promise<OperatorError> => faultOf(host, (await closed)[0], said)
  const close = (): void => {
    ssh.kill('SIGKILL')
    // A master connection that ssh has left behind may hold these open.
    for (const stream of ssh.stdio) stream?.destroy()
  }
  try {
    let greeting: Partial<Greeting> | undefined
    do greeting = (await unlessAborted(input.next(), signal)).value
    while (greeting && greeting.metalman === undefined)
    if (!greeting?.metalman) throw await unlessAborted(fault(), signal)
    if (greeting.protocol !== PROTOCOL) {
      const message = `${host.url} has metalman ${greeting.metalman}, which cannot work with this ${packageVersion()}`
      throw new OperatorError('version-skew', message, { hint: 'install the same version on both hosts' })
    }
    return { version: greeting.metalman, input, output: ssh.stdin, fault, [Symbol.dispose]: close }
  } catch (error) {
    close()
    throw error
  }
}
