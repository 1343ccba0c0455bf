import { keyOf, type Resources } from '../api/resource.ts'
import { OperatorError } from '../common/errors.ts'
import type { Store } from './store.ts'

interface Reference {
  name: string
  namespace?: string
}

/** As with kubectl, a manifest that names no namespace means `default`: either spelling finds the other. */
export async function getReferenced<K extends 'Secret' | 'ConfigMap'>(
  store: Store,
  kind: K,
  { name, namespace }: Reference,
): Promise<Resources[K] | undefined> {
  const exact = await store.get(kind, keyOf({ name, namespace }))
  if (exact || (namespace && namespace !== 'default')) return exact
  return store.get(kind, namespace ? name : `default/${name}`)
}

/** One value of a Secret, as text. Fails with `secret-not-found` or `secret-key-not-found`. */
export async function readSecretValue(store: Store, reference: Reference & { key: string }): Promise<string> {
  const secret = await getReferenced(store, 'Secret', reference)
  if (!secret) {
    throw new OperatorError('secret-not-found', `there is no secret "${keyOf(reference)}"`, {
      hint: 'add it with "metalman apply -f FILE"',
    })
  }
  if (!Object.hasOwn(secret.data, reference.key)) {
    throw new OperatorError('secret-key-not-found', `secret "${keyOf(reference)}" has no key "${reference.key}"`, {
      hint: `its keys are: ${Object.keys(secret.data).join(', ') || 'none'}`,
    })
  }
  return Buffer.from(secret.data[reference.key] ?? '', 'base64').toString()
}
