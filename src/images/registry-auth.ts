import { OperatorError } from '../common/errors.ts'
import { parseObject, textField } from '../common/json.ts'
import type { HttpClient, HttpResponse } from '../net/http/client.ts'
import { readBody, statusError } from '../net/http/download.ts'
import { isLocalHost } from '../net/http/proxy.ts'
import type { Credential } from './credentials.ts'
import { LIMITS } from './limits.ts'

/** Parameters by scheme, both in lower case. */
export type Challenges = Map<string, Map<string, string>>

export function parseChallenges(header: string): Challenges {
  const challenges: Challenges = new Map()
  let parameters = new Map<string, string>()
  for (const [, name = '', quoted, bare] of header.matchAll(/([\w-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g)) {
    const value = quoted?.replace(/\\(.)/g, '$1') ?? bare
    if (value !== undefined) parameters.set(name.toLowerCase(), value)
    else challenges.set(name.toLowerCase(), (parameters = new Map()))
  }
  return challenges
}

function basic(credential: Credential | undefined): string | undefined {
  if (!credential?.password) return undefined
  return `Basic ${Buffer.from(`${credential.username}:${credential.password}`).toString('base64')}`
}

function tokenService(realm: string, registry: URL): URL {
  const url = URL.canParse(realm) ? new URL(realm) : undefined
  if (url?.protocol === 'https:' || (url?.protocol === 'http:' && isLocalHost(url) && isLocalHost(registry))) return url
  throw new OperatorError('bad-token-service', `${registry.host} names a token service that is not an HTTPS URL`)
}

function requestToken(
  http: HttpClient,
  url: URL,
  query: Record<string, string>,
  credential: Credential | undefined,
): Promise<HttpResponse> {
  if (credential?.identityToken) {
    const form = { ...query, grant_type: 'refresh_token', refresh_token: credential.identityToken }
    const body = new URLSearchParams({ ...form, client_id: 'metalman' }).toString()
    return http.request(url, { method: 'POST', headers: { 'content-type': 'application/x-www-form-urlencoded' }, body })
  }
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value)
  const authorization = basic(credential)
  return http.request(url, { headers: authorization ? { authorization } : {} })
}

function bearer(token: string | undefined, origin: string): string {
  if (token && /^[!-~]+$/.test(token)) return `Bearer ${token}`
  throw new OperatorError('bad-token', `${origin} gave no usable token`)
}

/** The Authorization header that answers a 401; undefined when this credential, or having none, gets nowhere. */
export async function answerChallenge(
  http: HttpClient,
  refusal: HttpResponse,
  repository: string,
  credential: Credential | undefined,
): Promise<string | undefined> {
  const challenge = parseChallenges(refusal.header('www-authenticate') ?? '').get('bearer')
  if (!challenge) return basic(credential)
  if (credential?.registryToken) return bearer(credential.registryToken, credential.origin)
  const url = tokenService(challenge.get('realm') ?? '', refusal.url)
  const service = challenge.get('service')
  const query = { ...(service && { service }), scope: `repository:${repository}:pull` }
  const response = await requestToken(http, url, query, credential)
  if (response.status !== 200) {
    await response.discard()
    if ([400, 401, 403].includes(response.status)) return undefined
    throw statusError(response, ' to a request for a token')
  }
  const answer = parseObject((await readBody(response, LIMITS.documentBytes)).toString())
  return bearer(textField(answer, 'token') ?? textField(answer, 'access_token'), url.host)
}
