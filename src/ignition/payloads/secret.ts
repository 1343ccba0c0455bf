// A published payload is one Secret. Its data keys are those of HyperShift's token Secrets, where that has the like.
import { isName, NAME_RULE, quoted } from '../../api/names.ts'
import { SITE_LABEL, siteOf } from '../../api/resource.ts'
import { secretData, secretText } from '../../api/secret-data.ts'
import type { Secret } from '../../api/secret-schema.ts'
import { InputError } from '../../common/errors.ts'
import { SPEC_VERSIONS } from '../config.ts'
import type { PayloadInputs } from './contracts.ts'
import type { Token } from './tokens.ts'

const SECRET_TYPE = 'metalman.dev/ignition-payload'
const NAME_PREFIX = 'ignition-payload-'
const MAX_NAME_LENGTH = 200
const ANNOTATIONS = {
  expires: 'metalman.dev/token-expires',
  oldExpires: 'metalman.dev/old-token-expires',
  ttl: 'metalman.dev/token-ttl-ms',
  fetchedAt: 'metalman.dev/last-fetched-at',
  fetchedBy: 'metalman.dev/last-fetched-by',
}

/** What a server writes back. */
export interface PayloadStatus {
  /** Absent until a server has tried to build these inputs. */
  build?: { state: 'building' | 'ready' | 'failed'; message?: string }
  lastFetch?: { at: string; address: string }
}

export interface Payload {
  name: string
  site: string
  inputs: PayloadInputs
  token: Token
  /** The token before the last rotation. */
  oldToken?: Token
  /** The life that its next token gets. */
  ttlMs?: number
  status: PayloadStatus
}

const REASONS = { building: 'Building', ready: 'AsExpected', failed: 'InvalidConfig' } as const

export function payloadSecretName(name: string): string {
  if (isName(name) && name.length <= MAX_NAME_LENGTH) return `${NAME_PREFIX}${name}`
  throw new InputError('bad-name', `${quoted(name)} cannot be a payload's name`, {
    hint: `the name comes first, before any file; ${NAME_RULE.replace('253', String(MAX_NAME_LENGTH))}`,
  })
}

/** Undefined for any other kind of Secret. A missing or unreadable expiry counts as past. */
export function payloadOf(secret: Secret): Payload | undefined {
  const { name, namespace, annotations = {} } = secret.metadata
  if (secret.type !== SECRET_TYPE || namespace || !name.startsWith(NAME_PREFIX)) return undefined
  const text = (key: string): string | undefined => secretText(secret, key) || undefined
  const expiry = (annotation: string): number => Date.parse(annotations[annotation] ?? '') || 0
  const [token, oldToken, reason] = [text('token'), text('old_token'), text('reason')]
  const state = (['building', 'ready', 'failed'] as const).find((each) => REASONS[each] === reason)
  const [at, address] = [annotations[ANNOTATIONS.fetchedAt], annotations[ANNOTATIONS.fetchedBy]]
  return {
    name: name.slice(NAME_PREFIX.length),
    site: siteOf(secret),
    inputs: {
      release: text('release'),
      pullSecret: text('pull-secret-name'),
      config: secret.data.config ? Buffer.from(secret.data.config, 'base64') : undefined,
      specVersion: SPEC_VERSIONS.find((version) => version === text('spec-version')),
    },
    token: { value: token ?? '', expiresAt: token ? expiry(ANNOTATIONS.expires) : 0 },
    oldToken: oldToken ? { value: oldToken, expiresAt: expiry(ANNOTATIONS.oldExpires) } : undefined,
    ttlMs: Number(annotations[ANNOTATIONS.ttl]) || undefined,
    status: {
      build: state && { state, message: text('message') },
      lastFetch: at && address ? { at, address } : undefined,
    },
  }
}

/** `current` minus the keys that `changes` unsets, plus those that it sets. */
function patched(current: Record<string, string> = {}, changes: Record<string, string | undefined>): typeof current {
  const entries = Object.entries({ ...current, ...changes })
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== undefined))
}

/** With `current`, the Secret that replaces it, unless someone else has done so first. */
export function secretOf({ name, site, inputs, token, oldToken, ttlMs, status }: Payload, current?: Secret): Secret {
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    type: SECRET_TYPE,
    metadata: {
      ...current?.metadata,
      name: payloadSecretName(name),
      labels: patched(current?.metadata.labels, { [SITE_LABEL]: site || undefined }),
      annotations: patched(current?.metadata.annotations, {
        [ANNOTATIONS.expires]: new Date(token.expiresAt).toISOString(),
        [ANNOTATIONS.oldExpires]: oldToken && new Date(oldToken.expiresAt).toISOString(),
        [ANNOTATIONS.ttl]: ttlMs?.toString(),
        [ANNOTATIONS.fetchedAt]: status.lastFetch?.at,
        [ANNOTATIONS.fetchedBy]: status.lastFetch?.address,
      }),
    },
    data: secretData({
      token: token.value,
      old_token: oldToken?.value,
      release: inputs.release,
      config: inputs.config,
      'pull-secret-name': inputs.pullSecret,
      'spec-version': inputs.specVersion,
      reason: status.build && REASONS[status.build.state],
      message: status.build?.message,
    }),
  }
}
