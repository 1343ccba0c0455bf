import { Duplex, PassThrough } from 'node:stream'
import { Kube, loadClientLibrary } from './client.ts'

/** A TCP connection to a pod's port, through the API and the kubelet. */
export async function forwardPort(
  kube: Kube,
  { namespace, pod }: Record<'namespace' | 'pod', string>,
  port: number,
): Promise<Duplex> {
  const { PortForward } = await loadClientLibrary()
  const [up, down] = [new PassThrough(), new PassThrough()]
  const opened = await new PortForward(kube.config).portForward(namespace, pod, [port], down, null, up)
  const socket = opened as { close(): void; once(event: 'close', listener: () => void): unknown }
  socket.once('close', () => down.end())
  return Duplex.from({ readable: down, writable: up })
    .on('error', () => undefined)
    .once('close', () => socket.close())
}
