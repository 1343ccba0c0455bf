// Bootstrap tokens: Secrets in kube-system that the API server accepts as credentials.
import { randomInt } from 'node:crypto'
import { quoted } from '../api/names.ts'
import { decodedText, secretData } from '../api/secret-data.ts'
import { hasCode, InputError } from '../common/errors.ts'
import type { Kube } from '../kube/client.ts'
import { apiPath, type KubeSecret } from '../kube/objects.ts'

/** kubeadm's own, so that its tokens and ours are interchangeable. */
export const NODE_GROUP = 'system:bootstrappers:kubeadm:default-node-token'
/** Of the tokens made for one machine. No cluster approves its requests by itself, so metalman can check the name. */
export const MACHINE_GROUP = 'system:bootstrappers:metalman:machines'
const MACHINE_ANNOTATION = 'metalman.dev/machine'

const SECRET_TYPE = 'bootstrap.kubernetes.io/token'
const ALPHABET = 'abcdefghijklmnopqrstuvwxyz0123456789'
const GROUP = /^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$/
const MAX_DESCRIPTION = 1024
const MAX_GROUPS = 64

/** All of a token but its secret half. */
export interface TokenSummary {
  id: string
  /** Absent if it never expires. */
  expiresAt?: string
  description?: string
  groups: string[]
  usages: string[]
  machine?: string
}

export interface BootstrapToken extends TokenSummary {
  token: string
}

export interface TokenRequest {
  /** 0 for a token that never expires. */
  ttlMs: number
  description?: string
  groups?: string[]
  labels?: Record<string, string>
  machine?: string
}

function randomText(length: number): string {
  return Array.from({ length }, () => ALPHABET[randomInt(ALPHABET.length)]).join('')
}

function secretPath(id?: string): string {
  return apiPath('v1', 'secrets', { namespace: 'kube-system', name: id && `bootstrap-token-${id}` })
}

function expiry(ttlMs: number): string {
  return new Date(Math.ceil((Date.now() + ttlMs) / 1000) * 1000).toISOString().replace('.000', '')
}

function tokenOf({ metadata, data }: KubeSecret): BootstrapToken {
  const text = (key: string): string | undefined => decodedText(data, key)
  const id = text('token-id') ?? metadata?.name?.slice(-6) ?? ''
  return {
    id,
    token: `${id}.${text('token-secret')}`,
    expiresAt: text('expiration'),
    description: text('description'),
    groups: text('auth-extra-groups')?.split(',').filter(Boolean) ?? [],
    usages: ['authentication', 'signing'].filter((usage) => text(`usage-bootstrap-${usage}`) === 'true'),
    machine: metadata?.annotations?.[MACHINE_ANNOTATION],
  }
}

export function summaryOf({ token, ...summary }: BootstrapToken): TokenSummary {
  return summary
}

/** From an ID, a whole token or its Secret's name. The error never quotes the text, which may be a token. */
export function parseTokenId(text: string): string {
  const id = /^(?:bootstrap-token-)?([a-z0-9]{6})(?:\.[a-z0-9]{16})?$/.exec(text)?.[1]
  if (id) return id
  throw new InputError('bad-token-id', 'a token ID is 6 lower-case letters and digits', {
    hint: 'see "metalman token list"',
  })
}

export function checkTokenRequest({ description = '', groups = [] }: TokenRequest): void {
  const bad = groups.find((group) => !GROUP.test(group))
  if (bad !== undefined) {
    throw new InputError('bad-token-group', `a token cannot be in the group ${quoted(bad)}`, {
      hint: 'write system:bootstrappers:NAME, in lower case',
    })
  }
  if (groups.length > MAX_GROUPS) throw new InputError('bad-token-group', `a token takes at most ${MAX_GROUPS} groups`)
  if (description.length > MAX_DESCRIPTION) {
    throw new InputError('bad-usage', `a token's description takes at most ${MAX_DESCRIPTION} characters`)
  }
}

export async function createToken(kube: Kube, request: TokenRequest): Promise<BootstrapToken> {
  const { ttlMs, description, groups = [NODE_GROUP], labels, machine } = request
  const id = randomText(6)
  const data = secretData({
    'token-id': id,
    'token-secret': randomText(16),
    description,
    expiration: ttlMs > 0 ? expiry(ttlMs) : undefined,
    'usage-bootstrap-authentication': 'true',
    'usage-bootstrap-signing': 'true',
    'auth-extra-groups': groups.join(','),
  })
  const annotations = machine === undefined ? undefined : { [MACHINE_ANNOTATION]: machine }
  const metadata = { name: `bootstrap-token-${id}`, labels, annotations }
  try {
    return tokenOf(await kube.create<KubeSecret>(secretPath(), { metadata, type: SECRET_TYPE, data }))
  } catch (error) {
    if (!hasCode(error, 'kube-already-exists')) throw error
    return createToken(kube, request)
  }
}

export async function listTokens(kube: Kube, labelSelector?: string): Promise<BootstrapToken[]> {
  const secrets = await kube.list<KubeSecret>(secretPath(), { fieldSelector: `type=${SECRET_TYPE}`, labelSelector })
  return secrets.map(tokenOf)
}

export async function findToken(
  kube: Kube,
  id: string,
): Promise<(BootstrapToken & Pick<TokenRequest, 'labels'>) | undefined> {
  const secret = await kube.get<KubeSecret>(secretPath(id))
  return secret?.type === SECRET_TYPE ? { ...tokenOf(secret), labels: secret.metadata?.labels } : undefined
}

export async function requireToken(kube: Kube, id: string): Promise<BootstrapToken> {
  const { labels: _labels, ...token } = (await findToken(kube, id)) ?? {}
  if ('token' in token) return token
  throw new InputError('no-such-token', `there is no bootstrap token "${id}"`, { hint: 'see "metalman token list"' })
}

export async function extendToken(kube: Kube, id: string, ttlMs: number): Promise<void> {
  await kube.patch(secretPath(id), { data: secretData({ expiration: expiry(ttlMs) }) })
}

export async function deleteToken(kube: Kube, id: string): Promise<void> {
  await kube.delete(secretPath(id))
}
