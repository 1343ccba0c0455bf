import { isDeepStrictEqual } from 'node:util'
import { describeError } from '../../common/errors.ts'
import type { Report } from '../../common/report.ts'
import { retryOnConflict } from '../../store/modify.ts'
import type { Store } from '../../store/store.ts'
import { type Payload, payloadOf, type PayloadStatus, secretKeyOf, withStatus } from './secret.ts'

const GATHER_MS = 500

interface Note extends PayloadStatus {
  /** The payload as it was when this was learnt. */
  of: Payload
}

/** Writes what `ignition list` shows back to the store, gathered, so that a rack's requests cost few writes. */
export class StatusWriter implements AsyncDisposable {
  readonly #store: Store
  readonly #report: Report
  readonly #pending = new Map<string, Note>()
  #timer: NodeJS.Timeout | undefined
  #writing: Promise<void> = Promise.resolve()
  #closed = false

  constructor(store: Store, report: Report) {
    this.#store = store
    this.#report = report
  }

  note(payload: Payload, status: PayloadStatus): void {
    if (this.#closed) return
    const earlier = this.#pending.get(payload.name)
    this.#pending.set(payload.name, { ...earlier, ...status, of: status.build ? payload : (earlier?.of ?? payload) })
    this.#timer ??= setTimeout(() => void this.#flush(), GATHER_MS)
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.#closed = true
    return this.#flush()
  }

  #flush(): Promise<void> {
    clearTimeout(this.#timer)
    this.#timer = undefined
    const notes = [...this.#pending.values()]
    this.#pending.clear()
    for (const note of notes) {
      this.#writing = this.#writing
        .then(() => retryOnConflict(() => this.#write(note)))
        .catch((error: unknown) => {
          const message = `cannot record the state of payload "${note.of.name}": ${describeError(error)}`
          this.#report({ service: 'ignition', type: 'not-recorded', level: 'warn', message })
        })
    }
    return this.#writing
  }

  async #write({ of, build, lastFetch }: Note): Promise<void> {
    const secret = await this.#store.get('Secret', secretKeyOf(of.name))
    const payload = secret && payloadOf(secret)
    if (!payload) return
    // A build tells nothing of inputs that were published since.
    if (build && isDeepStrictEqual(payload.inputs, of.inputs)) payload.status.build = build
    if (lastFetch) payload.status.lastFetch = lastFetch
    await this.#store.commit([{ action: 'update', resource: withStatus(secret, payload.status) }])
  }
}
