// Two failures that no single packet shows. Only registered MACs are remembered, which bounds the memory.
import type { Decision, Note } from './decide.ts'
import { MESSAGE, messageType, type Packet } from './packet.ts'

interface Streak {
  xid: number
  count: number
  lastAt: number
}

/** Longer than one round of a loop, and than the firmware's longest pause between DISCOVERs. */
const FORGET_AFTER_MS = 60_000
const MAX_CHAINLOADS = 4
/** UEFI sends four DISCOVERs before it gives up, and normally needs one. */
const IGNORED_OFFERS = 4
const PROXY_IGNORED: Note = {
  type: 'proxy-ignored',
  level: 'warn',
  message:
    'keeps ignoring proxy offers: either no DHCP server gives it an address, or its firmware accepts no proxy; ' +
    'give it an --ip and use --dhcp-mode authoritative',
}

function current(streaks: Map<string, Streak>, mac: string): Streak | undefined {
  const streak = streaks.get(mac)
  return streak && Date.now() - streak.lastAt < FORGET_AFTER_MS ? streak : undefined
}

export class BootWatch {
  /** Boots in a row in which a limited iPXE was given the loader. */
  readonly #chainloads = new Map<string, Streak>()
  /** Proxy offers in a row for one transaction. */
  readonly #proxyOffers = new Map<string, Streak>()

  isLooping({ mac, xid }: Packet): boolean {
    const streak = current(this.#chainloads, mac)
    return streak !== undefined && streak.count >= MAX_CHAINLOADS && streak.xid !== xid
  }

  /** Takes note of an exchange, and returns a warning if it completes a pattern. */
  observe(request: Packet, decision: Decision): Note | undefined {
    const { mac, xid } = request
    if (messageType(request) !== MESSAGE.discover) {
      this.#proxyOffers.delete(mac)
      return undefined
    }
    if (decision.boot?.client.limitedIpxe) {
      const last = current(this.#chainloads, mac)
      this.#chainloads.set(mac, { xid, count: (last?.count ?? 0) + (last?.xid === xid ? 0 : 1), lastAt: Date.now() })
    } else if (decision.boot || (decision.type === 'offer' && !decision.noBoot)) {
      // Other firmware or an operating system spoke, so the machine is not stuck in that iPXE.
      this.#chainloads.delete(mac)
    }
    if (decision.type !== 'proxy-offer') return undefined
    const last = current(this.#proxyOffers, mac)
    const count = last?.xid === xid ? last.count + 1 : 1
    this.#proxyOffers.set(mac, { xid, count, lastAt: Date.now() })
    return count === IGNORED_OFFERS ? PROXY_IGNORED : undefined
  }
}
