import { closeSync } from 'node:fs'
import type { ServerResponse } from 'node:http'
import { loadShortcuts } from '../shortcuts.ts'

/** Sends part of a file from the page cache to a socket, without copying it through this process. */
export interface DirectPath extends Disposable {
  /** Gives how much went out, which is 0 when the socket is full. Only while Node has nothing queued on it. */
  send(position: number, bytes: number): Promise<number>
}

/** Undefined for TLS, and wherever Node does not show its socket's descriptor. */
export async function openDirectPath(
  { req: { socket } }: ServerResponse,
  fileFd: number,
): Promise<DirectPath | undefined> {
  const calls = await loadShortcuts()
  const { fd = -1 } = (Reflect.get(socket, '_handle') ?? {}) as { fd?: number }
  // A copy, since Node may close its own during a send, and the number go to another client.
  const copy = calls && fd >= 0 && !('encrypted' in socket) ? calls.duplicate(fd) : undefined
  if (!calls || copy === undefined) return undefined
  return {
    send: (position, bytes) => calls.sendFromFile(copy, fileFd, position, bytes),
    [Symbol.dispose]: () => closeSync(copy),
  }
}
