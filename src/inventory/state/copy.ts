// Making one store hold what another does.
import { isDeepStrictEqual } from 'node:util'
import { describeResource, keyOf, type Resource, siteOf } from '../../api/resource.ts'
import { OperatorError } from '../../common/errors.ts'
import { asJson, unlessEmpty } from '../../common/json.ts'
import type { Stored } from '../../store/changes.ts'
import { HANDOVER } from '../../store/handover.ts'
import { removalOf } from '../../store/modify.ts'
import { isRunning } from '../../store/servers.ts'
import { type Change, STATE_KINDS, type Store } from '../../store/store.ts'
import { listProblems } from '../manifest/problems.ts'

export type Counts = Record<(typeof STATE_KINDS)[number], number>

export function nameOf({ kind, metadata }: Resource): string {
  return describeResource(kind, keyOf(metadata))
}

export function countsOf(resources: Resource[]): Counts {
  const count = (wanted: string): number => resources.filter(({ kind }) => kind === wanted).length
  return Object.fromEntries(STATE_KINDS.map((kind) => [kind, count(kind)])) as Counts
}

export async function stateOf(store: Store): Promise<Resource[]> {
  return (await store.snapshot()).filter(({ kind, metadata }) => kind !== 'ConfigMap' || keyOf(metadata) !== HANDOVER)
}

/** Without what each store numbers for itself, and without the empty fields that Kubernetes drops. */
function contentOf(resource: Resource): unknown {
  const { kind, metadata, spec, status, type, data, binaryData } = resource as Stored & Record<string, unknown>
  const { labels, annotations, finalizers, uid, creationTimestamp, deletionTimestamp } = metadata
  return asJson({
    spec,
    type: type === 'Opaque' ? undefined : type,
    fields: [status, data, binaryData, labels, annotations, finalizers].map(unlessEmpty),
    identity: kind === 'Secret' || kind === 'ConfigMap' ? undefined : [uid, creationTimestamp],
    isGoing: deletionTimestamp !== undefined,
  })
}

export interface Difference {
  missing: Resource[]
  /** As they are wanted. */
  changed: Resource[]
  extra: Resource[]
}

export function compare(wanted: Resource[], present: Resource[]): Difference {
  const unmatched = new Map(present.map((resource) => [nameOf(resource), resource]))
  const [missing, changed]: [Resource[], Resource[]] = [[], []]
  for (const resource of wanted) {
    const other = unmatched.get(nameOf(resource))
    unmatched.delete(nameOf(resource))
    if (!other) missing.push(resource)
    else if (!isDeepStrictEqual(contentOf(resource), contentOf(other))) changed.push(resource)
  }
  return { missing, changed, extra: [...unmatched.values()] }
}

export function changesFor({ missing, changed, extra }: Difference): Change[] {
  const restored = [...missing, ...changed].map((resource): Change => ({ action: 'restore', resource }))
  return [...extra.flatMap(removalOf), ...restored]
}

/** Other programs may keep Secrets and ConfigMaps in our namespace, and an operator's own look the same. */
export function mayBeForeign(store: Store, resource: Resource): boolean {
  if (store.backEnd === 'local' || resource.apiVersion !== 'v1') return false
  const { namespace, labels, annotations } = resource.metadata
  const signs = [resource.kind === 'Secret' ? resource.type : '', ...Object.keys({ ...labels, ...annotations })]
  return namespace === undefined && !signs.some((sign) => sign?.startsWith('metalman.dev/'))
}

const PASSES = 3

/**
 * Writes, reads back and compares, until nothing differs. `read` is asked each time, since a command that began
 * before the source was closed may still have written to it.
 */
export async function copyInto(
  target: Store,
  read: () => Promise<Resource[]>,
  keeps: (extra: Resource) => boolean,
): Promise<Resource[]> {
  for (let pass = 1; ; pass++) {
    const wanted = await read()
    const difference = compare(wanted, await stateOf(target))
    const changes = changesFor({ ...difference, extra: difference.extra.filter((resource) => !keeps(resource)) })
    if (changes.length === 0) return wanted
    if (pass > PASSES) {
      const faults = changes.map(({ resource }) => `${nameOf(resource)} does not read back as it was written`)
      throw new OperatorError('copy-differs', listProblems(faults), {
        hint: `see whether something else changes it in ${target.location}, and run the command again`,
      })
    }
    await target.commit(changes)
  }
}

export async function requireNoServer(store: Store): Promise<void> {
  const running = (await store.list('Server')).find(isRunning)
  if (!running) return
  const site = siteOf(running) ? ` for site ${siteOf(running)}` : ''
  throw new OperatorError('server-running', `serve-pxe is running${site} on ${store.location}`, {
    hint: `stop it (${running.spec.holderIdentity}) and its standbys first; installs go on when a server is back`,
  })
}
