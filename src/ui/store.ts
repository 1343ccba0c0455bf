import { existsSync, statSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { describeError, InputError, type OperatorError } from '../common/errors.ts'
import { orElse } from '../net/or-else.ts'
import { emptyStore, openStore } from '../store/open.ts'
import { isInPod, type StorePlace } from '../store/place.ts'
import type { Store } from '../store/store.ts'
import { type StateFlags, stateDirOf } from './flags/common.ts'
import { recorded, withoutStore } from './invocation.ts'

/** In a pod the default is Kubernetes, unless there is any sign of a local store, as in a CI job. */
function defaultBackEnd(flags: StateFlags): Store['backEnd'] {
  const isLocal = !isInPod() || flags['state-dir'] !== undefined || existsSync(join(stateDirOf(flags), 'state.db'))
  return isLocal ? 'local' : 'kubernetes'
}

export function placeOf(flags: StateFlags, backEnd = flags.store ?? defaultBackEnd(flags)): StorePlace {
  if (backEnd === 'local') return { stateDir: stateDirOf(flags) }
  return { kubernetes: { kubeconfig: flags['store-kubeconfig'], namespace: flags['store-namespace'] } }
}

function warn(fault: OperatorError): void {
  process.stderr.write(`warning: ${describeError(fault)}\n`)
}

/** A file that cannot be looked at may well be there, and opening it says why not. */
function isAbsent(path: string): boolean {
  return orElse(() => statSync(path, { throwIfNoEntry: false }) === undefined, false)
}

export async function openStoreOf(flags: StateFlags): Promise<Store> {
  const [place, plan] = [placeOf(flags), withoutStore()]
  if (plan === 'create' || !('stateDir' in place) || !isAbsent(join(place.stateDir, 'state.db'))) {
    return recorded(await openStore(place, warn), place)
  }
  const fault = new InputError('no-state', `there is no state in ${place.stateDir}`, {
    hint: 'check --state-dir and METALMAN_STATE_DIR',
  })
  if (plan === 'refuse') throw fault
  // The default folder cannot be mistyped.
  if (plan === 'warn' && flags['state-dir'] !== undefined && isAbsent(place.stateDir)) warn(fault)
  return emptyStore(place.stateDir, fault)
}

/** The flags that lead another metalman to the same store, given the same `--state-dir`. */
export function storeWords(flags: StateFlags): string[] {
  const place = placeOf(flags)
  if ('stateDir' in place) return ['--store=local']
  const { kubeconfig, namespace } = place.kubernetes
  const values = {
    store: 'kubernetes',
    'store-kubeconfig': kubeconfig && resolve(kubeconfig),
    'store-namespace': namespace,
  }
  return Object.entries(values).flatMap(([name, value]) => (value ? `--${name}=${value}` : []))
}
