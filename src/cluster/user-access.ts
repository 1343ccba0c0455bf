// Short-lived client certificates for people and scripts.
import { X509Certificate } from 'node:crypto'
import type { Cluster } from '../api/cluster-schema.ts'
import { quoted } from '../api/names.ts'
import { createSigningRequest, issueCertificate, type KeyPair } from '../common/certificates.ts'
import { InputError, OperatorError } from '../common/errors.ts'
import { poll } from '../common/wait.ts'
import type { Kube } from '../kube/client.ts'
import { csrPath, decideCsr, type KubeCsr } from '../kube/csr.ts'
import type { Store } from '../store/store.ts'
import { readPki } from './pki.ts'
import { ensureBinding } from './rbac.ts'

const MINUTE_MS = 60_000
/** The API signs nothing shorter. */
const SHORTEST_MS = 10 * MINUTE_MS
const LONGEST_MS = 365 * 24 * 60 * MINUTE_MS
const SIGNING_WAIT_MS = 30_000
const MAX_GROUPS = 64
const OWN_ADMINS = 'metalman:cluster-admins'

export interface AccessRequest {
  /** Without one, an administrator. */
  user?: string
  groups: string[]
  ttlMs: number
}

export function checkAccessRequest({ user, groups, ttlMs }: AccessRequest): void {
  if (ttlMs < SHORTEST_MS || ttlMs > LONGEST_MS) {
    throw new InputError('bad-duration', '--ttl is out of range', { hint: 'give 10m to 8760h' })
  }
  if (groups.length > MAX_GROUPS) throw new InputError('bad-usage', `--group takes at most ${MAX_GROUPS} groups`)
  const bad = [user ?? 'admin', ...groups].find((name) => !/^\P{Cc}{1,253}$/u.test(name))
  if (bad === undefined) return
  throw new InputError('bad-usage', `${quoted(bad)} is not a name for a user or a group`, {
    hint: 'use 1 to 253 characters, on one line',
  })
}

/** Needs no running cluster. */
export async function signWithOwnCa(store: Store, cluster: Cluster, request: AccessRequest): Promise<KeyPair> {
  const { user, groups, ttlMs } = request
  return issueCertificate((await readPki(store, cluster)).ca, {
    commonName: user ?? 'metalman-admin',
    // kubeadm binds this group, and unlike system:masters that can be undone.
    organizations: user === undefined ? ['kubeadm:cluster-admins'] : groups,
    usages: ['client'],
    notBefore: new Date(Date.now() - 5 * MINUTE_MS),
    notAfter: new Date(Date.now() + ttlMs),
  })
}

/** Has the cluster sign a key that is made here. */
export async function signThroughApi(kube: Kube, { user, groups, ttlMs }: AccessRequest): Promise<KeyPair> {
  if (user === undefined) await ensureBinding(kube, OWN_ADMINS, 'cluster-admin', OWN_ADMINS)
  const { request, key } = await createSigningRequest({
    commonName: user ?? 'metalman-admin',
    organizations: user === undefined ? [OWN_ADMINS] : groups,
  })
  const created = await kube.create<KubeCsr>(csrPath(), {
    metadata: { generateName: 'metalman-user-' },
    spec: {
      request: btoa(request),
      signerName: 'kubernetes.io/kube-apiserver-client',
      usages: ['digital signature', 'client auth'],
      expirationSeconds: Math.ceil(ttlMs / 1000),
    },
  })
  await decideCsr(kube, created, 'Approved', 'asked for with metalman cluster kubeconfig')
  const signed = await poll({ everyMs: 100, limitMs: SIGNING_WAIT_MS }, async () => {
    const { certificate, conditions } = (await kube.get<KubeCsr>(csrPath(created.metadata?.name)))?.status ?? {}
    const failure = conditions?.find(({ type }) => type === 'Failed' || type === 'Denied')
    if (failure && !certificate)
      throw new OperatorError('not-signed', `the cluster refused to sign: ${failure.message}`)
    return certificate
  })
  if (signed) return { certificate: atob(signed), key }
  throw new OperatorError('not-signed', `the cluster signed no certificate within ${SIGNING_WAIT_MS / 1000}s`, {
    hint: 'its controller manager must run with the cluster CA; some hosted clusters sign none for users',
  })
}

export function expiryOf({ certificate }: KeyPair): string {
  return new Date(new X509Certificate(certificate).validTo).toISOString()
}
