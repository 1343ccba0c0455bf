// Which stored resources a set of manifests stands for.
import { macsOf } from '../api/machine.ts'
import { keyOf, type Resource } from '../api/resource.ts'
import { InputError } from '../common/errors.ts'
import { someOf } from '../common/some-of.ts'
import type { Store } from '../store/store.ts'
import type { Manifest } from './manifest/read.ts'
import { idOf } from './rehearsal.ts'

/** Two racks' files may well both have an `n1`. */
function requireSameServer({ resource, place }: Manifest, stored: Resource): void {
  if (resource.kind !== 'Machine' || stored.kind !== 'Machine') return
  const [written, held] = [macsOf(resource), macsOf(stored)]
  if (written.length === 0 || held.length === 0 || written.some((mac) => held.includes(mac))) return
  const { name } = stored.metadata
  const message = `${place}: machine "${name}" is another server: its MAC is ${someOf(held)}, not ${someOf(written)}`
  throw new InputError('wrong-machine', message, { hint: `if you mean it, run "metalman machine delete ${name}"` })
}

/** `missing` has names such as `machine/n1`. Unless those are ignored, any of them fails with `not-found`. */
export async function findManifests(
  store: Store,
  manifests: Manifest[],
  { ignoreNotFound = false }: { ignoreNotFound?: boolean },
): Promise<{ found: Resource[]; missing: string[] }> {
  const [found, missing]: [Resource[], string[]] = [[], []]
  // The Secret that holds a manifest's config files goes with its owner.
  for (const manifest of manifests.filter(({ owner }) => owner === undefined)) {
    const { resource } = manifest
    const stored = await store.get(resource.kind, keyOf(resource.metadata))
    if (stored) requireSameServer(manifest, stored)
    if (stored) found.push(stored)
    else missing.push(idOf(resource))
  }
  if (missing.length === 0 || ignoreNotFound) return { found, missing }
  throw new InputError('not-found', `nothing was deleted, because ${store.location} has no ${someOf(missing)}`, {
    hint: 'check the file and the store, or add --ignore-not-found',
  })
}
