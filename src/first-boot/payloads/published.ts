import { isDeepStrictEqual } from 'node:util'
import type { Secret } from '../../api/secret-schema.ts'
import { describeError } from '../../common/errors.ts'
import type { Report } from '../../common/report.ts'
import type { Store, WatchEvent } from '../../store/store.ts'
import type { PayloadCache } from './cache.ts'
import type { PayloadProvider, Redemption, TokenSource } from './contracts.ts'
import { isServedAt, type Payload, payloadOf, type PayloadStatus } from './secret.ts'
import { StatusWriter } from './status-writer.ts'
import { TokenIndex } from './token-index.ts'

const TICK_MS = 250
const RETRY_MS = { building: 1000, failed: 15_000, ready: Infinity }
const MAX_MESSAGE_LENGTH = 2000

export interface PublishedOptions {
  store: Store
  site: string
  provider: PayloadProvider
  cache: PayloadCache
  report: Report
}

/** Serves the payloads that the store has for a site, and builds each payload before a machine asks for it. */
export class PublishedPayloads implements TokenSource, AsyncDisposable {
  readonly #options: PublishedOptions
  readonly #index: TokenIndex
  readonly #status: StatusWriter
  /** This site's payloads, and when each should next be built unasked. */
  readonly #known = new Map<string, { payload: Payload; dueAt: number }>()
  readonly #timer = setInterval(() => this.#tick(), TICK_MS)
  #changed = false
  #buildingAhead: Promise<void> | undefined

  constructor(options: PublishedOptions) {
    this.#options = options
    this.#index = new TokenIndex(options.store)
    this.#status = new StatusWriter(options.store, options.report)
  }

  /** Give it every event of a watch on Secrets. */
  onEvent({ type, resource }: WatchEvent<Secret>): void {
    const payload = payloadOf(resource)
    if (!payload) return
    const known = this.#known.get(payload.name)
    const isOurs = type === 'put' && isServedAt(payload, this.#options.site)
    if (isOurs && known && isDeepStrictEqual(known.payload.inputs, payload.inputs)) {
      known.payload = payload
      if (!payload.status.build) known.dueAt = 0
      return
    }
    this.#changed = true
    if (isOurs) this.#known.set(payload.name, { payload, dueAt: 0 })
    else {
      this.#known.delete(payload.name)
      this.#options.cache.delete(payload.name)
    }
  }

  async redeem(presented: string): Promise<Redemption | undefined> {
    const found = await this.#index.find(presented)
    if (!found) return undefined
    const { payload, token } = found
    const what = `payload "${payload.name}"`
    if (!isServedAt(payload, this.#options.site)) {
      const [theirs, ours] = [payload.site, this.#options.site].map((site) => (site ? `site ${site}` : 'no site'))
      return { kind: 'refused', type: 'other-site', reason: `${what} belongs to ${theirs}, and this server to ${ours}` }
    }
    if (token.expiresAt <= Date.now()) {
      const which = token === payload.token ? 'the token' : 'the former token'
      const reason = `${which} of ${what} expired at ${new Date(token.expiresAt).toISOString()}`
      return { kind: 'refused', type: 'expired-token', reason }
    }
    return {
      kind: 'granted',
      what,
      payload: () => this.#build(payload),
      onFetched: (address) => this.#status.note(payload, { lastFetch: { at: new Date().toISOString(), address } }),
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    clearInterval(this.#timer)
    this.#known.clear()
    await this.#buildingAhead
    await this.#status[Symbol.asyncDispose]()
  }

  async #build(payload: Payload): Promise<Buffer | undefined> {
    const { provider, cache } = this.#options
    try {
      const recipe = await provider.recipeFor(payload.inputs)
      const bytes = recipe && (await cache.get(payload.name, recipe))
      this.#record(payload, { state: bytes ? 'ready' : 'building', message: undefined })
      return bytes
    } catch (error) {
      this.#record(payload, { state: 'failed', message: describeError(error).slice(0, MAX_MESSAGE_LENGTH) })
      throw error
    }
  }

  #record(payload: Payload, build: Required<PayloadStatus>['build']): void {
    const known = this.#known.get(payload.name)
    if (known && isDeepStrictEqual(known.payload.inputs, payload.inputs)) {
      known.dueAt = performance.now() + RETRY_MS[build.state]
    }
    this.#status.note(payload, { build })
  }

  #tick(): void {
    const { provider, cache } = this.#options
    cache.sweep()
    if (this.#changed) provider.retain([...this.#known.values()].map(({ payload }) => payload.inputs))
    this.#changed = false
    this.#buildingAhead ??= this.#buildAhead().finally(() => (this.#buildingAhead = undefined))
  }

  async #buildAhead(): Promise<void> {
    for (const { payload, dueAt } of this.#known.values()) {
      if (dueAt > performance.now() || payload.token.expiresAt <= Date.now()) continue
      await this.#build(payload).catch((error: unknown) => {
        const reason = describeError(error).slice(0, MAX_MESSAGE_LENGTH)
        if (reason === payload.status.build?.message) return
        const message = `cannot build payload "${payload.name}": ${reason}`
        this.#options.report({ service: 'ignition', type: 'build-failed', level: 'error', message })
      })
    }
  }
}
