import type { ServerResponse } from 'node:http'
import { errorMessage } from '../../common/errors.ts'
import type { Content, Outcome } from '../content.ts'
import { openDirectPath } from './direct.ts'

const POOLED_BUFFER_BYTES = 512 * 1024
const MAX_POOLED_BUFFERS = 64
/** When the pool is empty a download goes on with a small buffer of its own, so slow clients hold nobody up. */
const OWN_BUFFER_BYTES = 32 * 1024

const idleBuffers: Buffer[] = []
let pooledBuffers = 0

function borrowBuffer(): Buffer | undefined {
  if (idleBuffers.length > 0 || pooledBuffers === MAX_POOLED_BUFFERS) return idleBuffers.pop()
  pooledBuffers++
  return Buffer.allocUnsafeSlow(POOLED_BUFFER_BYTES)
}

/** Resolves once the chunk's memory is free again: to true if the kernel took it, to false if the connection ended. */
function write(response: ServerResponse, chunk: Buffer): Promise<boolean> {
  return new Promise((resolve) => {
    if (response.destroyed) return resolve(false)
    // Node drops the callback of a write to a connection that has just ended.
    const onClose = (): void => resolve(false)
    response.once('close', onClose)
    response.write(chunk, (error) => {
      response.off('close', onClose)
      resolve(!error && !response.req.socket.destroyed)
    })
  })
}

/** Sends `size` bytes of the content as the body and ends the response. Never rejects. */
export async function streamBody(
  response: ServerResponse,
  content: Content,
  start: number,
  size: number,
): Promise<Outcome> {
  let bytes = 0
  let ownBuffer: Buffer | undefined
  let cutOff: Pick<Outcome, 'type' | 'reason'> = { type: 'aborted', reason: 'the connection was closed' }
  response.once('timeout', () => {
    cutOff = { type: 'stalled', reason: 'the client stopped reading' }
    response.destroy()
  })

  using direct =
    content.fd !== undefined && size > POOLED_BUFFER_BYTES ? await openDirectPath(response, content.fd) : undefined
  while (bytes < size) {
    const left = size - bytes
    const pooled = left > OWN_BUFFER_BYTES && !direct ? borrowBuffer() : undefined
    const chunk = (pooled ?? (ownBuffer ??= Buffer.allocUnsafe(Math.min(left, OWN_BUFFER_BYTES)))).subarray(0, left)
    try {
      await content.read(chunk, start + bytes)
      if (!(await write(response, chunk))) return { ...cutOff, bytes, size }
      bytes += chunk.length
      // The small writes between carry the headers, wait for room in the socket, and notice every failure.
      if (direct && bytes < size) bytes += await direct.send(start + bytes, size - bytes)
    } catch (error) {
      // The length has been promised, so only a broken connection tells the client that the body is incomplete.
      response.destroy()
      return { type: 'read-failed', reason: errorMessage(error), bytes, size }
    } finally {
      if (pooled) idleBuffers.push(pooled)
    }
  }
  response.end()
  return { type: 'sent', bytes, size }
}
