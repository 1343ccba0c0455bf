import { PassThrough } from 'node:stream'
import { errorMessage, OperatorError } from '../common/errors.ts'
import { type Kube, loadClientLibrary } from './client.ts'

const EXEC_TIMEOUT_MS = 30_000

export interface ExecResult {
  succeeded: boolean
  stdout: string
  stderr: string
}

/** Runs a command in a container. Fails with `kube-exec-failed` if it could not be run to its end. */
export async function execInPod(
  kube: Kube,
  { namespace, pod, container }: Record<'namespace' | 'pod' | 'container', string>,
  command: string[],
): Promise<ExecResult> {
  const { Exec } = await loadClientLibrary()
  const output = { stdout: '', stderr: '' }
  const sink = (name: keyof typeof output): PassThrough =>
    new PassThrough({ encoding: 'utf8' }).on('data', (text: string) => (output[name] += text))
  let timer: NodeJS.Timeout | undefined
  let opened: Promise<{ close(): void }> | undefined
  try {
    const succeeded = await new Promise<boolean>((resolve, reject) => {
      timer = setTimeout(() => reject(new Error(`no answer within ${EXEC_TIMEOUT_MS / 1000}s`)), EXEC_TIMEOUT_MS)
      // A turn later, when the streams have passed on what came before.
      const onEnd = ({ status }: { status?: string }): unknown => setImmediate(resolve, status === 'Success')
      const exec = new Exec(kube.config)
      opened = exec.exec(namespace, pod, container, command, sink('stdout'), sink('stderr'), null, false, onEnd)
      opened.catch(reject)
    })
    return { succeeded, ...output }
  } catch (cause) {
    throw new OperatorError('kube-exec-failed', `cannot run ${command[0]} in pod ${pod}: ${errorMessage(cause)}`)
  } finally {
    clearTimeout(timer)
    opened?.then((socket) => socket.close()).catch(() => undefined)
  }
}
