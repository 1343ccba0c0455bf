/** Counts what is in progress, so that one client cannot take all of it. */
export class ClientSlots {
  readonly #maxTotal: number
  readonly #maxPerClient: number
  readonly #taken = new Map<string, number>()
  #total = 0

  constructor(maxTotal: number, maxPerClient: number) {
    this.#maxTotal = maxTotal
    this.#maxPerClient = maxPerClient
  }

  /** Takes a slot, or names the limit that forbids it. A `shared` address (a proxy) has no limit of its own. */
  take(address: string, shared = false): { release(): void } | { limit: string } {
    if (this.#total >= this.#maxTotal) return { limit: `${this.#maxTotal} in all` }
    if (!shared && (this.#taken.get(address) ?? 0) >= this.#maxPerClient) {
      return { limit: `${this.#maxPerClient} for one address` }
    }
    this.#add(address, 1)
    return { release: () => this.#add(address, -1) }
  }

  #add(address: string, change: number): void {
    const count = (this.#taken.get(address) ?? 0) + change
    if (count === 0) this.#taken.delete(address)
    else this.#taken.set(address, count)
    this.#total += change
  }
}
