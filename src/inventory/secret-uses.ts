// Which machines, profiles, clusters and published payloads need a Secret or a ConfigMap.
import { isCreatedHere } from '../api/cluster.ts'
import { keyOf, parseKey, type Resource } from '../api/resource.ts'
import type { ConfigMap, Secret } from '../api/secret-schema.ts'
import { encryptionSecretName, pkiSecretName } from '../cluster/pki.ts'
import { isObject, textField } from '../common/json.ts'
import { payloadOf } from '../first-boot/payloads/secret.ts'
import type { Store } from '../store/store.ts'
import { idOf } from './rehearsal.ts'

type DataKind = 'Secret' | 'ConfigMap'

export interface Use {
  /** Such as `machine/n1`. */
  user: string
  /** Absent if it needs the whole. */
  key?: string
  /** It holds that cluster's CAs or its encryption key. */
  isClusterKey?: boolean
}

/** Every field of a spec that refers to one, at whatever depth. */
export const REFERRING_FIELDS = new Map<string, DataKind>([
  ['cniManifestRef', 'Secret'],
  ['externalDataRef', 'Secret'],
  ['kubeconfigRef', 'Secret'],
  ['netbootPullSecretRef', 'Secret'],
  ['passwordRef', 'Secret'],
  ['pullSecretRef', 'Secret'],
  ['registryCredentialsRef', 'Secret'],
  ['secretRef', 'Secret'],
  ['configMapRef', 'ConfigMap'],
  ['userDataConfigMapRef', 'ConfigMap'],
])

/** A reference finds `default/x` by `x`, and the reverse. */
function targetOf(kind: DataKind, name: string, namespace?: string): string {
  return `${kind} ${keyOf({ name, namespace: namespace === 'default' ? undefined : namespace })}`
}

function* referencesIn(value: unknown): Generator<[target: string, key: string | undefined]> {
  if (!isObject(value) && !Array.isArray(value)) return
  for (const [field, inner] of Object.entries(value)) {
    const [kind, name] = [REFERRING_FIELDS.get(field), textField(inner, 'name')]
    if (kind && name) yield [targetOf(kind, name, textField(inner, 'namespace')), textField(inner, 'key')]
    else yield* referencesIn(inner)
  }
}

function clusterKeysOf(resource: Resource): string[] {
  if (resource.kind !== 'Cluster' || !isCreatedHere(resource)) return []
  const { name } = resource.metadata
  return [pkiSecretName(name), ...(resource.spec.controlPlane?.encryptSecrets ? [encryptionSecretName(name)] : [])]
}

/** Reads the store once, and gives a function that answers for any Secret or ConfigMap. */
export async function readUses(store: Store): Promise<(data: Secret | ConfigMap) => Use[]> {
  const uses = new Map<string, Use[]>()
  const add = (target: string, use: Use): unknown => uses.get(target)?.push(use) ?? uses.set(target, [use])
  for (const kind of ['Cluster', 'MachineProfile', 'Machine'] as const) {
    for (const resource of await store.list(kind)) {
      const user = idOf(resource)
      for (const [target, key] of referencesIn(resource.spec)) add(target, { user, key })
      for (const name of clusterKeysOf(resource)) add(targetOf('Secret', name), { user, isClusterKey: true })
    }
  }
  for (const payload of (await store.list('Secret')).flatMap((secret) => payloadOf(secret) ?? [])) {
    const { name, namespace } = parseKey(payload.inputs.pullSecret ?? '')
    if (name) add(targetOf('Secret', name, namespace), { user: `payload/${payload.name}` })
  }
  return ({ kind, metadata }) => uses.get(targetOf(kind, metadata.name, metadata.namespace)) ?? []
}

export function usersOf(uses: Use[]): string[] {
  return [...new Set(uses.map(({ user }) => user))]
}
