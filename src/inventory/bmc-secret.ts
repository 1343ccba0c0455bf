import { createHash } from 'node:crypto'
import type { Machine } from '../api/machine-schema.ts'
import { keyOf, type Resource } from '../api/resource.ts'
import type { Secret } from '../api/secret-schema.ts'
import { OperatorError } from '../common/errors.ts'
import type { Change, Store } from '../store/store.ts'

/** Marks a Secret that was made for a machine, and goes when no machine uses it any more. */
const OWNER = 'metalman.dev/owner'

export function bmcPasswordRef(machine: string): { name: string; key: string } {
  // A name may be too long to take the suffix.
  const stem = machine.length <= 249 ? machine : createHash('sha256').update(machine).digest('hex')
  return { name: `${stem}-bmc`, key: 'password' }
}

/** The Secret that holds a machine's BMC password. Never takes the place of one that the operator applied. */
export async function bmcSecret(store: Store, machine: string, password: string): Promise<Secret> {
  const { name, key } = bmcPasswordRef(machine)
  const existing = await store.get('Secret', name)
  if (existing && existing.metadata.annotations?.[OWNER] !== machine) {
    throw new OperatorError('in-use', `secret "${name}" exists and does not belong to machine "${machine}"`, {
      hint: 'set the password in that secret, and refer to it from the machine, with "metalman apply -f"',
    })
  }
  const data = { [key]: Buffer.from(password).toString('base64') }
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name, annotations: { [OWNER]: machine } }, data }
}

function passwordSecrets(resources: Resource[]): string[] {
  return resources.flatMap((resource) => {
    const reference = resource.kind === 'Machine' && resource.spec.host.netboot.redfish?.passwordRef
    return reference ? [keyOf(reference).replace(/^default\//, '')] : []
  })
}

/** The deletions of the owned Secrets that nothing uses once the machines `before` have given way to `after`. */
export async function orphanedSecrets(store: Store, before: Machine[], after: Resource[]): Promise<Change[]> {
  const released = new Set(passwordSecrets(before))
  for (const key of passwordSecrets(after)) released.delete(key)
  for (const { kind, metadata } of after) if (kind === 'Secret') released.delete(keyOf(metadata))
  if (released.size === 0) return []
  const replaced = new Set(before.map(({ metadata }) => metadata.name))
  const others = (await store.list('Machine')).filter(({ metadata }) => !replaced.has(metadata.name))
  for (const key of passwordSecrets(others)) released.delete(key)
  return (await store.list('Secret'))
    .filter(({ metadata }) => released.has(keyOf(metadata)) && metadata.annotations?.[OWNER] !== undefined)
    .map((resource) => ({ action: 'delete', resource }))
}
