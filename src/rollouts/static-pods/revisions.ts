// A static pod's record in the cluster: a ConfigMap of its state, and an immutable Secret for each revision.
import { gunzipSync, gzipSync } from 'node:zlib'
import type { Progress } from '../../cluster/rollout-progress.ts'
import { hasCode, InputError, OperatorError } from '../../common/errors.ts'
import { digestOfJson, parseObject } from '../../common/json.ts'
import type { Kube } from '../../kube/client.ts'
import { apiPath, type KubeConfigMap, type KubeSecret } from '../../kube/objects.ts'
import { isStaticPodName, NAME_LABEL, type Revision, REVISION_LABEL, type StaticPod, type Volumes } from './manifest.ts'

const FORMAT = 1
const NAMESPACE = 'kube-system'
const MAX_PACKED_BYTES = 1_000_000
export const REVISIONS_KEPT = 5

export interface NodeRevisions {
  /** A Node that was made anew has none of its files. */
  uid?: string
  current?: number
  target?: number
  lastFailed?: { revision: number; reason: string; at: string }
  /** A digest of the unrevisioned files that it has. */
  shared?: string
}

export interface Placement {
  selector?: string
  nodes?: string[]
}

export interface StaticPodState {
  format: number
  name: string
  latest: number
  /** Of the latest revision. */
  digest: string
  /** The stored revisions that have run well on some node. */
  good: number[]
  /** The latest revision is a rollback that has yet to reach all nodes. */
  isRollingBack?: boolean
  /** Its rollout was aborted, so serve-pxe takes it no further. */
  isPaused?: boolean
  isDeleting?: boolean
  followed?: StaticPod['followed']
  placement: Placement
  nodes: Record<string, NodeRevisions>
}

function pathOf(plural: string, name?: string): string {
  return apiPath('v1', plural, { namespace: NAMESPACE, name })
}

const stateName = (name: string): string => `metalman-static-pod-${name}`
// A dot, which a pod's own name cannot hold.
const revisionName = (name: string, number: number): string => `${stateName(name)}.${number}`

const sharedName = (name: string): string => `${stateName(name)}.shared`

function stateIn({ metadata, data }: KubeConfigMap): StaticPodState {
  const state = parseObject(data?.state ?? '')
  if (state?.format === FORMAT) return state as unknown as StaticPodState
  throw new OperatorError('state-unreadable', `the ConfigMap ${NAMESPACE}/${metadata?.name} cannot be read`, {
    hint: 'use the newer metalman that wrote it',
  })
}

export async function listStates(kube: Kube): Promise<StaticPodState[]> {
  return (await kube.list<KubeConfigMap>(pathOf('configmaps'), { labelSelector: NAME_LABEL })).map(stateIn)
}

export async function readState(kube: Kube, name: string): Promise<StaticPodState> {
  const map = isStaticPodName(name) ? await kube.get<KubeConfigMap>(pathOf('configmaps', stateName(name))) : undefined
  return map ? stateIn(map) : { format: FORMAT, name, latest: 0, digest: '', good: [], placement: {}, nodes: {} }
}

export async function readUnchangedState(kube: Kube, name: string, basis: string | undefined): Promise<StaticPodState> {
  const state = await readState(kube, name)
  if (basis === undefined || basis === digestOfJson(state)) return state
  throw new OperatorError('conflict', `static pod "${name}" was changed meanwhile`)
}

export async function requireState(kube: Kube, name: string): Promise<StaticPodState> {
  const state = await readState(kube, name)
  if (state.latest > 0) return state
  throw new InputError('no-such-static-pod', `there is no static pod "${name}"`, {
    hint: 'see "metalman static-pod status"',
  })
}

/** Only under the rollout's lock. */
export async function writeState(kube: Kube, state: StaticPodState): Promise<void> {
  const metadata = { name: stateName(state.name), labels: { [NAME_LABEL]: state.name } }
  const map = { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { state: JSON.stringify(state) } }
  await kube.apply(pathOf('configmaps', metadata.name), map)
}

export function packed(content: Revision | Volumes): string {
  const bytes = gzipSync(JSON.stringify(content))
  if (bytes.length <= MAX_PACKED_BYTES) return bytes.toString('base64')
  throw new InputError('too-large', 'the pod and its files take more than the limit of 1 MB, compressed', {
    hint: 'put large files into its image',
  })
}

function unpacked<T>(text: string): T {
  return JSON.parse(String(gunzipSync(Buffer.from(text, 'base64')))) as T
}

/** For the nodes that come later. */
export async function storeShared(kube: Kube, name: string, shared: Volumes): Promise<void> {
  if (Object.keys(shared).length === 0) return
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: sharedName(name) },
    data: { 'shared.json.gz': packed(shared) },
  }
  await kube.apply(pathOf('secrets', sharedName(name)), secret)
}

/** A stored revision, with the unrevisioned files of today. */
export async function readStaticPod(
  kube: Kube,
  { name, followed = {} }: StaticPodState,
  number: number,
): Promise<StaticPod> {
  const text = (await kube.get<KubeSecret>(pathOf('secrets', sharedName(name))))?.data?.['shared.json.gz']
  return { ...(await readRevision(kube, name, number)), shared: text ? unpacked<Volumes>(text) : {}, followed }
}

/** The state goes last, so that a deletion that is cut short can be repeated. */
export async function forgetStaticPod(kube: Kube, name: string): Promise<void> {
  const secrets = [sharedName(name), ...(await storedRevisions(kube, name)).map((number) => revisionName(name, number))]
  for (const secret of secrets) await kube.delete(pathOf('secrets', secret))
  await kube.delete(pathOf('configmaps', stateName(name)))
}

export function goalOf(name: string, what: string): Pick<Progress, 'kind' | 'goal'> {
  return { kind: 'rollout', goal: `of static pod ${name}, ${what}` }
}

/** If that rollout is of a static pod, keeps serve-pxe from finishing it. Only under the rollout's lock. */
export async function pauseRolloutOf(kube: Kube, { goal }: Pick<Progress, 'goal'>): Promise<void> {
  const state = await readState(kube, /^of static pod ([^,]+),/.exec(goal)?.[1] ?? '')
  if (state.latest > 0) await writeState(kube, { ...state, isPaused: true })
}

/** One of that number can only be left from an attempt that never got to name it as the latest. */
export async function storeRevision(
  kube: Kube,
  name: string,
  number: number,
  { pod, volumes }: Revision,
): Promise<void> {
  const metadata = {
    name: revisionName(name, number),
    labels: { [NAME_LABEL]: name, [REVISION_LABEL]: String(number) },
  }
  const secret = { metadata, immutable: true, data: { 'revision.json.gz': packed({ pod, volumes }) } }
  await kube.create(pathOf('secrets'), secret).catch(async (error: unknown) => {
    if (!hasCode(error, 'kube-already-exists')) throw error
    await kube.delete(pathOf('secrets', metadata.name))
    await kube.create(pathOf('secrets'), secret)
  })
}

export async function storedRevisions(kube: Kube, name: string): Promise<number[]> {
  const secrets = await kube.list<KubeSecret>(pathOf('secrets'), { labelSelector: `${NAME_LABEL}=${name}` })
  return secrets.map(({ metadata }) => Number(metadata?.labels?.[REVISION_LABEL])).sort((a, b) => a - b)
}

async function readRevision(kube: Kube, name: string, number: number): Promise<Revision> {
  const text = (await kube.get<KubeSecret>(pathOf('secrets', revisionName(name, number))))?.data?.['revision.json.gz']
  if (text) return unpacked<Revision>(text)
  throw new InputError('no-such-revision', `static pod "${name}" has no revision ${number}`, {
    hint: `those that are kept are ${(await storedRevisions(kube, name)).join(', ')}`,
  })
}

/** The newest few, whatever a node runs, and the last two good ones: the one that runs, and one to roll back to. */
export function revisionsToKeep({ latest, good, nodes }: StaticPodState): Set<number> {
  const newest = Array.from({ length: REVISIONS_KEPT }, (_, index) => latest - index)
  return new Set([...newest, ...good.slice(-2), ...Object.values(nodes).flatMap(({ current }) => current ?? [])])
}

export async function pruneRevisions(kube: Kube, state: StaticPodState): Promise<void> {
  const kept = revisionsToKeep(state)
  state.good = state.good.filter((number) => kept.has(number))
  for (const number of await storedRevisions(kube, state.name)) {
    if (!kept.has(number)) await kube.delete(pathOf('secrets', revisionName(state.name, number)))
  }
}
