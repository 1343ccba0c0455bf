import { sendText } from './send.ts'
import type { HttpHandler } from './server.ts'

/** A path without its leading slash, or a pattern for one, and who answers it. */
export type Route = [path: string | RegExp, handle: HttpHandler]

/** The first route that matches answers; with none, the answer is 404. */
export function routeByPath(routes: Route[]): HttpHandler {
  return async (exchange) => {
    const { path, response } = exchange
    const route = routes.find(([wanted]) => (typeof wanted === 'string' ? wanted === path : wanted.test(path)))
    return route ? route[1](exchange) : sendText(response, 404)
  }
}
