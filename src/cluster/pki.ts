// The eight files that kubeadm's control planes share. Made up front, they let us sign before any machine has booted.
import { generateKeyPair, randomBytes } from 'node:crypto'
import { promisify } from 'node:util'
import type { Cluster } from '../api/cluster-schema.ts'
import { secretData, secretText } from '../api/secret-data.ts'
import type { Secret } from '../api/secret-schema.ts'
import { createAuthority, isAuthority, type KeyPair } from '../common/certificates.ts'
import { InputError } from '../common/errors.ts'
import { getReferenced, readSecretValue } from '../store/secrets.ts'
import type { Store } from '../store/store.ts'

const DAY_MS = 86_400_000
const CA_LIFETIME_MS = 3650 * DAY_MS
const AUTHORITIES = { ca: 'kubernetes', 'front-proxy-ca': 'front-proxy-ca', 'etcd/ca': 'etcd-ca' }
const SHARED_FILES = [...Object.keys(AUTHORITIES).flatMap((name) => [`${name}.crt`, `${name}.key`]), 'sa.key', 'sa.pub']

export const ENCRYPTION_FILE = 'encryption.json'

export interface ClusterPki {
  ca: KeyPair
  /** By path under /etc/kubernetes/pki. */
  files: Record<string, string>
}

export function pkiSecretName(cluster: string): string {
  return `${cluster}-pki`
}

/** A Secret's key cannot hold a slash. */
export function secretKey(path: string): string {
  return path.replace('/', '-')
}

/** The Secret for a new cluster. It is to be created in the same commit. */
export async function generatePki(cluster: string): Promise<Secret> {
  // A day early, for a server whose clock is in local time.
  const validity = { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + CA_LIFETIME_MS) }
  const files: Record<string, string> = {}
  for (const [name, commonName] of Object.entries(AUTHORITIES)) {
    const { certificate, key } = await createAuthority({ commonName, ...validity, keyType: 'rsa-2048' })
    Object.assign(files, { [secretKey(`${name}.crt`)]: certificate, [secretKey(`${name}.key`)]: key })
  }
  const { privateKey, publicKey } = await promisify(generateKeyPair)('rsa', { modulusLength: 2048 })
  files['sa.key'] = String(privateKey.export({ type: 'pkcs1', format: 'pem' }))
  files['sa.pub'] = String(publicKey.export({ type: 'spki', format: 'pem' }))
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name: pkiSecretName(cluster) }, data: secretData(files) }
}

export function pairIn(files: Record<string, string>, authority: string): KeyPair {
  return { certificate: files[`${authority}.crt`] ?? '', key: files[`${authority}.key`] ?? '' }
}

/** The first file or CA that is missing or damaged. */
export function unusableIn(files: Record<string, string>): string | undefined {
  return (
    SHARED_FILES.find((path) => !files[path]) ?? Object.keys(AUTHORITIES).find((ca) => !isAuthority(pairIn(files, ca)))
  )
}

/** An existing cluster has one only if the operator supplied it. Fails with `no-cluster-pki` or `bad-cluster-pki`. */
export async function readPki(store: Store, { metadata }: Cluster): Promise<ClusterPki> {
  const name = pkiSecretName(metadata.name)
  const secret = await getReferenced(store, 'Secret', { name })
  const hint = `apply secret "${name}" with the keys ${SHARED_FILES.map(secretKey).join(', ')}`
  if (!secret) throw new InputError('no-cluster-pki', `the CAs of cluster "${metadata.name}" are not here`, { hint })
  const files = Object.fromEntries(SHARED_FILES.map((path) => [path, secretText(secret, secretKey(path)) ?? '']))
  const bad = unusableIn(files)
  if (bad) throw new InputError('bad-cluster-pki', `secret "${name}" has no usable ${secretKey(bad)}`, { hint })
  return { ca: pairIn(files, 'ca'), files }
}

export function encryptionSecretName(cluster: string): string {
  return `${cluster}-encryption`
}

/** The API server's EncryptionConfiguration, with a new key. */
export function generateEncryption(cluster: string): Secret {
  const keys = [{ name: 'key1', secret: randomBytes(32).toString('base64') }]
  const resources = [{ resources: ['secrets'], providers: [{ secretbox: { keys } }, { identity: {} }] }]
  const config = { apiVersion: 'apiserver.config.k8s.io/v1', kind: 'EncryptionConfiguration', resources }
  const data = secretData({ [ENCRYPTION_FILE]: JSON.stringify(config) })
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name: encryptionSecretName(cluster) }, data }
}

/** All that a control plane is given, and a backup holds, by path under /etc/kubernetes/pki. */
export async function readSharedFiles(store: Store, cluster: Cluster): Promise<Record<string, string>> {
  const { files } = await readPki(store, cluster)
  if (!cluster.spec.controlPlane?.encryptSecrets) return files
  const reference = { name: encryptionSecretName(cluster.metadata.name), key: ENCRYPTION_FILE }
  return { ...files, [ENCRYPTION_FILE]: await readSecretValue(store, reference) }
}
