import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { describeError } from '../common/errors.ts'
import { openStore } from '../store/open.ts'
import { isInPod, type StorePlace } from '../store/place.ts'
import type { Store } from '../store/store.ts'
import { type StateFlags, stateDirOf } from './flags.ts'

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
