// Ignition asks again after a 5xx and gives up at a 4xx, so only a token that can never work gets a 401.
import { finished } from 'node:stream/promises'
import { describeError } from '../../common/errors.ts'
import type { Level, Report } from '../../common/report.ts'
import { timeLimit, unlessAborted, untilStopped } from '../../common/wait.ts'
import { sendText } from '../../net/http/send.ts'
import type { HttpHandler } from '../../net/http/server.ts'
import type { Redemption, TokenSource } from './contracts.ts'
import { tokenFrom } from './tokens.ts'

export const IGNITION_PATH = /^ignition[^/ ]*$/

/** Ignition waits 10 seconds for the headers of an answer. */
const BUILD_WAIT_MS = 3000
const RETRY = { 'Retry-After': 5 }

async function redeem(sources: TokenSource[], authorization: string | undefined): Promise<Redemption> {
  if (authorization === undefined)
    return { kind: 'refused', type: 'no-token', reason: 'it has no Authorization header' }
  const token = tokenFrom(authorization)
  if (token === undefined) {
    return { kind: 'refused', type: 'malformed-token', reason: 'its Authorization is not "Bearer " and base64' }
  }
  for (const source of sources) {
    const redemption = await source.redeem(token)
    if (redemption) return redemption
  }
  return { kind: 'refused', type: 'unknown-token', reason: 'its token is wrong, or was revoked or replaced' }
}

/** Answers any method. Nothing that a client sent reaches the log. */
export function ignitionHandler(sources: TokenSource[], report: Report, buildWaitMs = BUILD_WAIT_MS): HttpHandler {
  return async ({ request, response, clientAddress: address }) => {
    const log = (level: Level, type: string, message: string, bytes?: number): void =>
      report({ service: 'ignition', type, level, message, address, bytes })

    let found: Redemption
    try {
      found = await redeem(sources, request.headers.authorization)
    } catch (error) {
      log('error', 'lookup-failed', `cannot check a token: ${describeError(error)}`)
      return sendText(response, 503, undefined, RETRY)
    }
    if (found.kind === 'refused') {
      log('warn', found.type, `refused a request: ${found.reason}`)
      return sendText(response, 401, undefined, { 'WWW-Authenticate': 'Bearer' })
    }

    let payload: Buffer | undefined
    try {
      // The build goes on, for the client's next request.
      using limit = timeLimit(buildWaitMs, () => new Error('still building'))
      await untilStopped(limit.signal, async () => (payload = await unlessAborted(found.payload(), limit.signal)))
    } catch (error) {
      log('error', 'build-failed', `cannot build ${found.what}: ${describeError(error)}`)
      return sendText(response, 500)
    }
    if (!payload) {
      log('info', 'building', `${found.what} is still being built; the client will ask again`)
      return sendText(response, 503, undefined, RETRY)
    }

    sendText(response, 200, payload, { 'Content-Type': 'application/json; charset=utf-8' })
    if (request.method === 'HEAD') return log('debug', 'probe', `answered a HEAD of ${found.what}`)
    try {
      await finished(response)
    } catch {
      return log('warn', 'aborted', `the client left before it had all of ${found.what}`)
    }
    found.onFetched(address)
    log('info', 'sent', `sent ${found.what}`, payload.length)
  }
}
