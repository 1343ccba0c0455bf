import { existsSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { describeError } from '../common/errors.ts'
import { openStore } from '../store/open.ts'
import { isInPod, type StorePlace } from '../store/place.ts'
import type { Store } from '../store/store.ts'
import { type StateFlags, stateDirOf } from './flags/common.ts'

/** In a pod the default is Kubernetes, unless there is any sign of a local store, as in a CI job. */
function defaultBackEnd(flags: StateFlags): Store['backEnd'] {
  const isLocal = !isInPod() || flags['state-dir'] !== undefined || existsSync(join(stateDirOf(flags), 'state.db'))
  return isLocal ? 'local' : 'kubernetes'
}

export function placeOf(flags: StateFlags, backEnd = flags.store ?? defaultBackEnd(flags)): StorePlace {
  if (backEnd === 'local') return { stateDir: stateDirOf(flags) }
  return { kubernetes: { kubeconfig: flags['store-kubeconfig'], namespace: flags['store-namespace'] } }
}

export function openStoreOf(flags: StateFlags): Promise<Store> {
  return openStore(placeOf(flags), (fault) => process.stderr.write(`warning: ${describeError(fault)}\n`))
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
