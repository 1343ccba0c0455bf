import { setTimeout as sleep } from 'node:timers/promises'
import type { Level, Report } from '../../common/report.ts'
import { ClientSlots } from '../../net/client-slots.ts'
import { normaliseRequestPath, quoteForLog } from '../../net/request-path.ts'
import type { ResolveFile } from '../contracts.ts'
import { startListeners, type Listener } from './listeners.ts'
import { encodeError, ERROR_CODE, parsePacket, type ReadRequest } from './packets.ts'
import { Session } from './session.ts'
import { sendTo, type Peer } from './socket.ts'

const LIMITS = { transfers: 4096, transfersPerClient: 1024, stallMs: 30_000 }

/** The IP, UDP and TFTP headers of a DATA packet. */
const PACKET_OVERHEAD_BYTES = 32
/** One timer drives every transfer's retransmissions. */
const TICK_MS = 50
/** A repeated request from a client that has been silent this long is a new start, not a late copy. */
const RESTART_AFTER_MS = 1000
const RELEASE_WAIT_MS = 1000

export interface TftpServerOptions {
  bindAddress: string
  port: number
  /** By default, what fits the MTU of the interface whose address was asked. */
  maxBlockSize?: number
  /** Sends from the listening port instead of a new one for each transfer, which gets through NAT. */
  singlePort?: boolean
  limits?: Partial<typeof LIMITS>
  resolve: ResolveFile
  report: Report
}

export interface TftpServer extends AsyncDisposable {
  port: number
}

/** A read-only TFTP server. Rejects with an OperatorError when it cannot listen. */
export async function startTftpServer(options: TftpServerOptions): Promise<TftpServer> {
  const { bindAddress, port, singlePort = false, resolve, report } = options
  const limits = { ...LIMITS, ...options.limits }
  const slots = new ClientSlots(limits.transfers, limits.transfersPerClient)
  const active = new Map<string, { session: Session; datagram: Buffer }>()
  const releasing = new Set<Promise<void>>()
  let ticker: NodeJS.Timeout | undefined
  let closing: Promise<void> | undefined

  const keyOf = (peer: Peer, listener: Listener): string => `${peer.address}:${peer.port}>${listener.address}`

  function note(peer: Peer, type: string, level: Level, message: string): void {
    report({ service: 'tftp', type, level, message, address: peer.address })
  }

  function tick(now: number): void {
    for (const { session } of active.values()) session.transfer?.tick(now)
    if (active.size > 0) return
    clearInterval(ticker)
    ticker = undefined
  }

  function begin(request: ReadRequest, datagram: Buffer, peer: Peer, listener: Listener): void {
    const refuse = (code: number, type: string, reason: string): void => {
      sendTo(listener.socket, peer, encodeError(code, reason))
      note(peer, type, 'warn', `refused ${quoteForLog(request.name)}: ${reason}`)
    }
    if (request.mode !== 'octet' && request.mode !== 'netascii') {
      return refuse(ERROR_CODE.illegalOperation, 'bad-mode', 'the mode must be octet or netascii')
    }
    const name = normaliseRequestPath(request.name)
    if ('refusal' in name) return refuse(ERROR_CODE.notFound, 'bad-path', name.refusal)
    const slot = slots.take(peer.address)
    // Silence, because firmware then asks again.
    if ('limit' in slot)
      return note(peer, 'busy', 'warn', `put off ${name.path}: transfers are limited to ${slot.limit}`)

    const key = keyOf(peer, listener)
    const session = new Session({
      request,
      path: name.path,
      peer,
      listener,
      maxBlockSize: options.maxBlockSize ?? listener.mtu() - PACKET_OVERHEAD_BYTES,
      singlePort,
      stallMs: limits.stallMs,
      resolve,
      report,
    })
    active.set(key, { session, datagram })
    // Sockets are read between a timer and an immediate, so an ACK that waited for us is not taken for lost.
    ticker ??= setInterval(() => setImmediate(tick, performance.now()), TICK_MS)
    const released = session.run().then(() => {
      if (active.get(key)?.session === session) active.delete(key)
      releasing.delete(released)
      slot.release()
    })
    releasing.add(released)
  }

  function onRequest(request: ReadRequest, datagram: Buffer, peer: Peer, listener: Listener): void {
    if (closing) return
    const earlier = active.get(keyOf(peer, listener))
    if (earlier && !earlier.session.over) {
      const { session } = earlier
      if (earlier.datagram.equals(datagram) && (session.transfer?.quietMs ?? 0) < RESTART_AFTER_MS) return
      session.over = true
      session.transfer?.abandon('the client made a new request from the same port')
    }
    begin(request, datagram, peer, listener)
  }

  function onDatagram(datagram: Buffer, peer: Peer, listener: Listener): void {
    const packet = parsePacket(datagram)
    switch (packet.kind) {
      case 'read':
        // The packet that ends this client's last transfer may be waiting on that transfer's socket: let it go first.
        return void setImmediate(onRequest, packet, datagram, peer, listener)
      case 'write':
        sendTo(listener.socket, peer, encodeError(ERROR_CODE.accessViolation, 'this server is read-only'))
        return note(peer, 'write-refused', 'warn', 'refused an upload: this server is read-only')
      case 'invalid':
        return note(peer, 'malformed', 'debug', `ignored a packet: ${packet.reason}`)
      default:
        if (singlePort || packet.kind === 'error') active.get(keyOf(peer, listener))?.session.transfer?.receive(packet)
    }
  }

  const listeners = await startListeners({ bindAddress, port, onDatagram, report })

  async function close(): Promise<void> {
    clearInterval(ticker)
    for (const { session } of active.values()) {
      session.over = true
      session.transfer?.cancel('aborted', 'the server is shutting down')
    }
    await listeners[Symbol.asyncDispose]()
    // A session that is still in its lookup holds nothing, and a slow resolver must not hold up the shutdown.
    await Promise.race([Promise.all(releasing), sleep(RELEASE_WAIT_MS, undefined, { ref: false })])
  }

  return { port: listeners.port, [Symbol.asyncDispose]: () => (closing ??= close()) }
}
