import { BEGINNING_OF_TIME, issueCertificate, type KeyPair } from '../common/certificates.ts'
import { ensureServerAuthority } from '../store/server-authority.ts'
import type { Store } from '../store/store.ts'

const YEAR_MS = 365 * 24 * 3_600_000
const LIFETIME_MS = 3 * YEAR_MS
/** Renewed early, so that it is also good on a machine whose clock is years ahead. */
const RENEW_AFTER_MS = YEAR_MS

interface Issued {
  pair: KeyPair
  names: Set<string>
  at: number
}

/** The HTTPS listener's certificate: issued when a connection first needs it, with a key that stays in memory. */
export class TlsIdentity {
  readonly #store: Store
  readonly #names: () => string[]
  #issued: Issued | undefined
  #issuing: Promise<void> | undefined

  constructor(store: Store, names: () => string[]) {
    this.#store = store
    this.#names = names
  }

  /** A certificate for all the names, and for the address that a connection has just arrived at. */
  readonly certificateFor = async (localAddress: string): Promise<KeyPair> => {
    const wanted = [...this.#names(), localAddress]
    for (;;) {
      const issued = this.#issued
      const isFresh = issued && Date.now() - issued.at < RENEW_AFTER_MS
      if (isFresh && wanted.every((name) => issued.names.has(name))) return issued.pair
      await (this.#issuing ??= this.#issue(new Set(wanted)).finally(() => (this.#issuing = undefined)))
    }
  }

  async #issue(names: Set<string>): Promise<void> {
    const at = Date.now()
    const pair = await issueCertificate(await ensureServerAuthority(this.#store), {
      commonName: 'metalman',
      usages: ['server'],
      altNames: [...names],
      notBefore: BEGINNING_OF_TIME,
      notAfter: new Date(at + LIFETIME_MS),
    })
    this.#issued = { pair, names, at }
  }
}
