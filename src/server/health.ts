import type { Registry } from 'prom-client'
import { sendText } from '../net/http/send.ts'
import type { HttpHandler } from '../net/http/server.ts'

/** `problems` lists why machines could not be booted right now. */
export function healthHandler(problems: () => string[], registry: Registry): HttpHandler {
  return async ({ path, response }) => {
    if (path === 'healthz') return sendText(response, 200, 'ok\n')
    if (path === 'metrics') {
      return sendText(response, 200, await registry.metrics(), { 'Content-Type': registry.contentType })
    }
    if (path !== 'readyz') return sendText(response, 404)
    const found = problems()
    return found.length === 0 ? sendText(response, 200, 'ok\n') : sendText(response, 503, `${found.join('\n')}\n`)
  }
}
