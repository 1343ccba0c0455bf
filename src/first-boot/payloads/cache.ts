import type { PayloadRecipe } from './contracts.ts'

export const CACHE_LIMITS = {
  entries: 256,
  bytes: 256 * 2 ** 20,
  /** Since the last use. */
  idleMs: 3_600_000,
  /** A failure is remembered this long, so that a rack that keeps asking does not keep the server rendering. */
  failureMs: 5000,
}

export interface CacheOptions {
  limits?: Partial<typeof CACHE_LIMITS>
  now?: () => number
  onLookup?: (result: 'hit' | 'miss') => void
  onBuilt?: (seconds: number) => void
}

interface Entry {
  version: string
  payload: Promise<Buffer>
  bytes: number
  state: 'building' | 'ready' | 'failed'
  expiresAt: number
}

/** Built payloads, one version of each. It only saves work: whatever it drops is built again on request. */
export class PayloadCache {
  readonly #options: CacheOptions
  readonly #limits: typeof CACHE_LIMITS
  readonly #now: () => number
  /** Least recently used first. */
  readonly #entries = new Map<string, Entry>()

  constructor(options: CacheOptions = {}) {
    this.#options = options
    this.#limits = { ...CACHE_LIMITS, ...options.limits }
    this.#now = options.now ?? (() => performance.now())
  }

  /** Callers that ask for one version at the same time share one build. */
  get(key: string, recipe: PayloadRecipe): Promise<Buffer> {
    this.sweep()
    const found = this.#entries.get(key)
    const entry = found?.version === recipe.version ? found : this.#build(recipe)
    this.#options.onLookup?.(entry === found ? 'hit' : 'miss')
    if (entry.state === 'ready') entry.expiresAt = this.#now() + this.#limits.idleMs
    this.#entries.delete(key)
    this.#entries.set(key, entry)
    return entry.payload
  }

  delete(key: string): void {
    this.#entries.delete(key)
  }

  size(): { entries: number; bytes: number } {
    const bytes = [...this.#entries.values()].reduce((sum, entry) => sum + entry.bytes, 0)
    return { entries: this.#entries.size, bytes }
  }

  /** Drops what has expired, then the least recently used until the rest fits. */
  sweep(): void {
    const now = this.#now()
    for (const [key, { expiresAt }] of this.#entries) if (expiresAt <= now) this.#entries.delete(key)
    let { bytes } = this.size()
    for (const [key, entry] of this.#entries) {
      if (this.#entries.size <= this.#limits.entries && bytes <= this.#limits.bytes) return
      if (entry.state === 'building') continue
      this.#entries.delete(key)
      bytes -= entry.bytes
    }
  }

  #build(recipe: PayloadRecipe): Entry {
    const startedAt = this.#now()
    const payload = recipe.build()
    const entry: Entry = { version: recipe.version, payload, bytes: 0, state: 'building', expiresAt: Infinity }
    const settle = (state: Entry['state'], bytes: number, lifeMs: number): void => {
      Object.assign(entry, { state, bytes, expiresAt: this.#now() + lifeMs })
      this.#options.onBuilt?.((this.#now() - startedAt) / 1000)
      this.sweep()
    }
    payload.then(
      ({ length }) => settle('ready', length, this.#limits.idleMs),
      () => settle('failed', 0, this.#limits.failureMs),
    )
    return entry
  }
}
