// What every resource has in common: redirects, busy replies, ETags, pages and the wording of errors.
import { isIP } from 'node:net'
import { errorMessage } from '../../common/errors.ts'
import { type Body, type Endpoint, Refusal, type Reply, type Request, ROOT } from './messages.ts'
import { authenticate } from './sessions.ts'
import { type EmulatorState, strikesOnce } from './state.ts'
import { findEndpoint } from './tree.ts'

const NEED_EXACT_TAG = [
  'etag-required',
  'etag-in-body-only',
  'etag-header-unquoted',
  'etag-altered-by-compression',
] as const
const ILO_SUCCESS = { error: { '@Message.ExtendedInfo': [{ MessageID: 'Base.0.10.Success' }] } }

function redirection({ behaviours }: EmulatorState, { method, target, headers }: Request): Reply | undefined {
  const to = (status: number, Location: string): Reply => ({ status, headers: { Location } })
  if (behaviours.has('redirects-elsewhere')) return to(301, `https://${hostOf(headers.host)}:1${target}`)
  if (behaviours.has('needs-root-slash') && target === ROOT) return to(308, `${ROOT}/`)
  if (behaviours.has('redirects-writes') && method !== 'GET' && !target.endsWith('/')) return to(308, `${target}/`)
  return undefined
}

function hostOf(header = ''): string {
  return header.replace(/:\d+$/, '')
}

function checkRequest(state: EmulatorState, request: Request): void {
  const { method, path, headers, body } = request
  if (state.behaviours.has('rejects-host-names') && !isIP(hostOf(headers.host).replace(/^\[|]$/g, ''))) {
    throw new Refusal(400, 'GeneralError', 'Bad Request')
  }
  if (strikesOnce(state, 'busy-once', `${method} ${path}`)) {
    throw new Refusal(503, 'ServiceTemporarilyUnavailable', 'The service is busy.', { 'Retry-After': '1' })
  }
  if (method !== 'GET' && state.version > 1 && strikesOnce(state, 'busy-after-change', String(state.version))) {
    throw new Refusal(400, 'SYS518', 'The controller is not ready after the last change.')
  }
  if (method === 'GET' && strikesOnce(state, 'get-fails-once', path)) {
    throw new Refusal(500, 'InternalError', 'The request failed due to an internal service error.')
  }
  if ((method === 'POST' || method === 'PATCH') && !body) throw new Refusal(415, 'MalformedJSON', 'A body is required.')
  authenticate(state, request)
}

function etagOf({ behaviours, version }: EmulatorState): string {
  return behaviours.has('etag-empty') ? '' : `W/"${version}"`
}

function etagHeader(state: EmulatorState, { headers }: Request): string {
  const { behaviours, version } = state
  if (behaviours.has('etag-header-unquoted')) return String(version)
  const mayCompress = headers['accept-encoding'] !== 'identity'
  return mayCompress && behaviours.has('etag-altered-by-compression') ? `W/"${version}-gzip"` : etagOf(state)
}

function checkEtag(state: EmulatorState, { method, headers }: Request): void {
  const { behaviours } = state
  const sent = headers['if-match']
  const tag = etagOf(state)
  let accepted = [tag, '*', undefined]
  if (method !== 'PATCH' || behaviours.has('etag-always-refused') || behaviours.has('etag-empty'))
    accepted = [undefined]
  else if (behaviours.has('etag-star-only')) accepted = ['*']
  else if (behaviours.has('etag-weak-refused')) accepted = [tag.slice(2)]
  else if (NEED_EXACT_TAG.some((behaviour) => behaviours.has(behaviour))) accepted = [tag]
  if (accepted.includes(sent)) return
  if (sent === undefined) throw new Refusal(428, 'PreconditionRequired', 'An If-Match header is required.')
  throw new Refusal(412, 'PreconditionFailed', 'The ETag supplied did not match.')
}

function pageOf({ behaviours }: EmulatorState, { path, target }: Request, body: Body): Body {
  const [, query] = target.split('?')
  const [, skipped = '0'] = /^\$skip=(\d+)$/.exec(query ?? '') ?? []
  if (query !== undefined && skipped === '0') throw new Refusal(400, 'QueryNotSupported', 'Querying is not supported.')
  if (!Array.isArray(body.Members)) return body
  if (behaviours.has('pages-loop')) return { ...body, 'Members@odata.nextLink': `${path}?$skip=1` }
  if (!behaviours.has('pages-of-one')) return body
  const next = Number(skipped) + 1
  const nextLink = next < body.Members.length && { 'Members@odata.nextLink': `${path}?$skip=${next}` }
  return { ...body, Members: body.Members.slice(next - 1, next), ...nextLink }
}

function worded({ behaviours }: EmulatorState, { status, headers, id, message }: Refusal): Reply {
  if (behaviours.has('error-html')) return { status, headers, body: `<html><body><h1>${message}</h1></body></html>` }
  const info = behaviours.has('error-ids-only')
    ? { MessageID: `Base.0.10.${id}`, MessageArgs: ['Boot'] }
    : { MessageId: `Base.1.8.${id}`, Message: message }
  const error = {
    ...(!behaviours.has('error-without-code') && { code: 'Base.1.8.GeneralError' }),
    message: 'See ExtendedInfo for more information.',
    '@Message.ExtendedInfo': behaviours.has('error-info-object') ? info : [info],
  }
  return { status, headers, body: { error } }
}

async function dispatch(state: EmulatorState, request: Request): Promise<Reply> {
  checkRequest(state, request)
  const endpoint = findEndpoint(state, request.path)
  if (!endpoint) throw new Refusal(404, 'ResourceMissingAtURI', `The resource at ${request.path} was not found.`)
  const handler = endpoint[request.method as keyof Endpoint]
  if (!handler) throw new Refusal(405, 'OperationNotAllowed', 'The HTTP method is not allowed on this resource.')
  checkEtag(state, request)
  const reply = await handler(request)
  if (request.method === 'PATCH') state.version += 1
  if (reply.status === 204 && state.behaviours.has('success-in-error')) return { status: 200, body: ILO_SUCCESS }
  if (request.method !== 'GET' || typeof reply.body !== 'object') return reply
  const body = pageOf(state, request, reply.body)
  const tagged = { ...body, '@odata.etag': etagOf(state) }
  if (state.behaviours.has('etag-in-body-only')) return { ...reply, body: tagged }
  const headers = { ...reply.headers, ETag: etagHeader(state, request) }
  return { ...reply, body: state.behaviours.has('etag-header-unquoted') ? tagged : body, headers }
}

export async function answer(state: EmulatorState, request: Request): Promise<Reply> {
  try {
    return redirection(state, request) ?? (await dispatch(state, request))
  } catch (error) {
    return worded(state, error instanceof Refusal ? error : new Refusal(500, 'InternalError', errorMessage(error)))
  }
}
