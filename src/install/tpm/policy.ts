// When a machine's secrets go to its TPM alone, and which TPM that is.
import type { KeyObject } from 'node:crypto'
import type { InstallStatus, TpmPolicy } from '../../api/install-status.ts'
import { netbootOf, specOf } from '../../api/machine.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { InputError } from '../../common/errors.ts'
import { modify } from '../../store/modify.ts'
import type { Store } from '../../store/store.ts'
import { fingerprintOf } from './keys.ts'

/** `auto` comes to `required` once the machine is known to have a TPM, also while it is being enrolled anew. */
export function policyOf(machine: Machine, byDefault: TpmPolicy = 'off'): TpmPolicy {
  const [spec, { status }] = [specOf(machine), machine]
  const policy = spec.tpm?.policy ?? byDefault
  return policy === 'auto' && (status?.tpm || spec.tpm?.key) ? 'required' : policy
}

export function pinnedKey({ status }: Machine): string | undefined {
  const pem = status?.tpm?.ekPublicKey
  return pem && fingerprintOf(pem)
}

/** Why that install cannot keep to the machine's policy, if it cannot. */
export function policyFault(
  machine: Machine,
  install: Pick<InstallStatus, 'system' | 'foreignInstaller' | 'tpmPolicy'>,
): InputError | undefined {
  const { system, foreignInstaller, tpmPolicy } = install
  if (policyOf(machine, tpmPolicy) !== 'required' || (system.method === 'image' && !foreignInstaller)) return undefined
  // Such an image's own agent pinned the key, and gets its token by attesting. Only user data would go out unsealed.
  const isByPin = (specOf(machine).tpm?.policy ?? tpmPolicy) === 'auto' && !machine.spec.tpm?.key
  if (foreignInstaller && isByPin && !netbootOf(machine).cloudInit?.userDataConfigMapRef) return undefined
  const installer = foreignInstaller ? "its netboot image's own installer" : `the ${system.method} installer`
  const { name } = machine.metadata
  return new InputError('tpm-unsupported', `machine "${name}" must use its TPM, which ${installer} cannot`, {
    hint: `install a disk image with the default netboot image, or run "metalman machine update ${name} --tpm off"`,
  })
}

export type KeyVerdict = { outcome: 'known' | 'pinned' } | { outcome: 'refused'; reason: string }

/** Pins the first key in the same write that checks for another. `isVouchedFor` is asked of a key that nobody named. */
export async function admitKey(
  store: Store,
  { metadata }: Machine,
  key: KeyObject,
  isVouchedFor: () => boolean,
): Promise<KeyVerdict> {
  const shown = fingerprintOf(key)
  let verdict: KeyVerdict = { outcome: 'refused', reason: 'the machine was deleted' }
  await modify(store, { kind: 'Machine', key: metadata.name, part: 'status' }, (machine) => {
    if (machine.metadata.uid !== metadata.uid) return
    const [pinned, enrolled] = [pinnedKey(machine), machine.spec.tpm?.key]
    const refuse = (why: string): KeyVerdict => ({ outcome: 'refused', reason: `its TPM has the key ${shown}, ${why}` })
    if (enrolled && enrolled !== shown) verdict = refuse(`and ${enrolled} is enrolled`)
    else if (pinned) verdict = pinned === shown ? { outcome: 'known' } : refuse(`and ${pinned} is pinned`)
    else if (!enrolled && !isVouchedFor()) verdict = refuse('and no certificate from a --tpm-ca')
    else {
      const ekPublicKey = String(key.export({ type: 'spki', format: 'pem' }))
      machine.status = { ...machine.status, tpm: { ekPublicKey, pinnedAt: new Date().toISOString() } }
      verdict = { outcome: 'pinned' }
    }
  })
  return verdict
}

/** Forgets the machine's TPM. The next is the one with `key`, or else the next that is seen. */
export async function reenroll(store: Store, { metadata: { name } }: Machine, key: string | undefined): Promise<void> {
  // In this order, so that at no moment is the TPM optional, or any key let in.
  await modify(store, { kind: 'Machine', key: name, part: 'status' }, (machine) => {
    machine.status = { ...machine.status, tpm: machine.status?.tpm ?? {} }
  })
  await modify(store, { kind: 'Machine', key: name, part: 'spec' }, ({ spec }) => {
    spec.tpm = (spec.tpm?.policy ?? key) ? { policy: spec.tpm?.policy, key } : undefined
  })
  await modify(store, { kind: 'Machine', key: name, part: 'status' }, (machine) => {
    machine.status = { ...machine.status, tpm: {} }
  })
}
