// A cluster's one rollout: its lock and its progress, in one ConfigMap, so that whoever loses the first cannot write
// the second.
import { randomBytes } from 'node:crypto'
import { hostname } from 'node:os'
import pLimit from 'p-limit'
import { hasCode, OperatorError } from '../common/errors.ts'
import { poll } from '../common/wait.ts'
import type { Kube } from '../kube/client.ts'
import { apiPath, type KubeConfigMap } from '../kube/objects.ts'
import type { Observer } from './engine.ts'
import { retryTransient } from './step-wait.ts'
import {
  busyNodes,
  FORMAT,
  type Journal,
  PATH,
  type Progress,
  type Read,
  readRecord,
  REQUEST,
  type Stored,
  WHERE,
} from '../cluster/rollout-progress.ts'

const RENEW_MS = 3000
/** A lock that is seen not to change for this long has no holder. No two clocks are compared. */
const LOCK_EXPIRY_MS = 15_000
const API_TIMEOUT_MS = 300_000

/** Resolves to the new version, or to undefined if someone else has written. */
async function write(kube: Kube, { stored, version }: Read): Promise<string | undefined> {
  const body = { metadata: { ...WHERE, resourceVersion: version }, data: { rollout: JSON.stringify(stored) } }
  const path = version ? PATH : apiPath('v1', 'configmaps', { namespace: WHERE.namespace })
  try {
    return (await kube.request<KubeConfigMap>(version ? 'PUT' : 'POST', path, { ...REQUEST, body })).metadata
      ?.resourceVersion
  } catch (error) {
    if (hasCode(error, 'kube-conflict', 'kube-already-exists', 'kube-not-found')) return undefined
    throw error
  }
}

function describe({ kind, goal }: Progress): string {
  return `the ${kind} (${goal})`
}

/** The record once nobody holds it. Fails with `rollout-locked` as soon as its holder shows life. */
async function awaitVacancy(kube: Kube, { signal, onNote }: Observer, isOustable: boolean): Promise<Read | undefined> {
  const first = await readRecord(kube)
  if (!first?.stored.holder) return first
  onNote?.(`${describe(first.stored)} is held by ${first.stored.holder.who}; waiting to see whether that still runs`)
  let next: Read | undefined
  await poll({ everyMs: 1000, limitMs: LOCK_EXPIRY_MS, signal }, async () => {
    next = await readRecord(kube)
    if (!next?.stored.holder) return true
    if (next.stored.holder.renewedAt !== first.stored.holder?.renewedAt && !isOustable) {
      throw new OperatorError('rollout-locked', `${describe(next.stored)} is being run by ${next.stored.holder.who}`, {
        hint: 'wait for it to end, or stop it with --abort',
      })
    }
    return false
  })
  return next
}

export class RolloutRecord implements Journal, AsyncDisposable {
  readonly progress: Stored
  readonly #kube: Kube
  readonly #holder = { id: randomBytes(8).toString('hex'), who: `process ${process.pid} on ${hostname()}` }
  #version: string | undefined
  #renewedAt = 0
  readonly #oneAtATime = pLimit(1)
  #timer: NodeJS.Timeout | undefined
  #isGone = false

  private constructor(kube: Kube, { stored, version }: Read) {
    this.#kube = kube
    this.progress = stored
    this.#version = version
  }

  static async #take(
    kube: Kube,
    observer: Observer,
    isOustable: boolean,
    adopt: (found?: Stored) => Stored,
  ): Promise<RolloutRecord> {
    // An outage starts the watch afresh, since the holder could not renew through it either.
    return retryTransient(observer, API_TIMEOUT_MS, async () => {
      for (;;) {
        const found = await awaitVacancy(kube, observer, isOustable)
        const record = new RolloutRecord(kube, { stored: adopt(found?.stored), version: found?.version })
        if (!(await record.#tryWrite())) continue
        // Whatever is wrong shows at the next `confirm`.
        record.#timer = setInterval(() => void record.confirm().catch(() => undefined), RENEW_MS / 3).unref()
        return record
      }
    })
  }

  /** Takes the lock. Resumes a rollout of the same kind and goal, and refuses to replace one that is in mid-node. */
  static open(kube: Kube, wanted: Pick<Progress, 'kind' | 'goal'>, observer: Observer): Promise<RolloutRecord> {
    return RolloutRecord.#take(kube, observer, false, (found) => {
      if (found?.kind === wanted.kind && found.goal === wanted.goal && !found.isAborted) return found
      const [busy] = found ? busyNodes(found) : []
      if (!found || !busy) return { format: FORMAT, id: randomBytes(4).toString('hex'), ...wanted, nodes: {} }
      throw new OperatorError('rollout-unfinished', `${describe(found)} was left unfinished on ${busy}`, {
        hint: found.isAborted ? 'run --abort again' : 'run that command again, or give it up with --abort',
      })
    })
  }

  /** Tells the holder to stop, if there is one, and takes the lock from it. */
  static async oust(kube: Kube, observer: Observer): Promise<RolloutRecord> {
    for (let found = await readRecord(kube); found; found = await readRecord(kube)) {
      if (await write(kube, { ...found, stored: { ...found.stored, isAborted: true } })) break
    }
    const none = { format: FORMAT, id: '', kind: 'abort', goal: '', nodes: {} }
    return RolloutRecord.#take(kube, observer, true, (found) => ({ ...(found ?? none), isAborted: true }))
  }

  async #tryWrite(isReleasing = false): Promise<boolean> {
    const sentAt = Date.now()
    const holder = isReleasing ? undefined : { ...this.#holder, renewedAt: new Date().toISOString() }
    const version = await write(this.#kube, { stored: { ...this.progress, holder }, version: this.#version })
    if (version) [this.#version, this.#renewedAt] = [version, sentAt]
    return version !== undefined
  }

  async #write(isReleasing: boolean): Promise<void> {
    while (!(await this.#tryWrite(isReleasing))) {
      const found = await readRecord(this.#kube)
      if (found?.stored.holder?.id !== this.#holder.id) {
        throw new OperatorError('rollout-lost', `another command has taken over ${describe(this.progress)}`)
      }
      if (found.stored.isAborted && !this.progress.isAborted && !isReleasing) {
        throw new OperatorError('rollout-aborted', `${describe(this.progress)} was aborted`)
      }
      // A write of ours went through although its answer was lost.
      this.#version = found.version
      this.progress.isAborted ||= found.stored.isAborted
    }
  }

  #enqueue(work: () => Promise<void>): Promise<void> {
    return this.#oneAtATime(() => (this.#isGone ? undefined : work()))
  }

  save(): Promise<void> {
    return this.#enqueue(() => this.#write(false))
  }

  #renewal: Promise<void> | undefined

  async confirm(): Promise<void> {
    if (Date.now() - this.#renewedAt < RENEW_MS) return
    await (this.#renewal ??= this.save().finally(() => (this.#renewal = undefined)))
  }

  /** The rollout is over, and leaves nothing to resume. */
  async remove(signal: AbortSignal): Promise<void> {
    const erase = async (): Promise<void> => {
      if (await readRecord(this.#kube)) {
        await this.#write(false)
        await this.#kube.delete(PATH, { resourceVersion: this.#version })
      }
      this.#isGone = true
    }
    await retryTransient({ signal }, API_TIMEOUT_MS, () => this.#enqueue(erase))
  }

  /** A lock that cannot be released runs out by itself. */
  async [Symbol.asyncDispose](): Promise<void> {
    clearInterval(this.#timer)
    await this.#enqueue(() => this.#write(true)).catch(() => undefined)
    this.#isGone = true
  }
}
