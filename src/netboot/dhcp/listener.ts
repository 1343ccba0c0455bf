import { createSocket, type RemoteInfo, type Socket } from 'node:dgram'
import { errorMessage, OperatorError } from '../../common/errors.ts'
import { ANY_ADDRESS } from '../../net/interfaces.ts'
import { listenError } from '../../net/listen-error.ts'
import { isTurnedOff, loadShortcuts, type SystemCalls, uses } from '../../net/shortcuts.ts'
import type { Endpoint } from './destination.ts'

/** Room for a few thousand requests, as when a whole room powers on at once. */
const RECEIVE_BUFFER_BYTES = 4 * 1024 * 1024
/** Node reads 32 datagrams a turn, so among a thousand downloads a queue of requests would wait for seconds. */
const READ_AT_ONCE = 512
/** Waking a relay on this host costs more than making a reply, and replies sent back to back wake it once. */
const SEND_AT_ONCE = 16

export interface ListenerOptions {
  service: string
  flag?: string
  interfaceName?: string
  bindAddress: string
  port: number
  onDatagram(datagram: Buffer, sender: RemoteInfo): void
  onError(error: unknown): void
}

type Reply = [datagram: Buffer, to: Endpoint, onFailure: (error: Error) => void]

async function loadDevice(interfaceName: string): Promise<SystemCalls> {
  try {
    if (process.platform !== 'linux') throw new Error('that needs Linux')
    return await import('../../net/system-calls.ts')
  } catch (cause) {
    throw new OperatorError('interface-unsupported', `cannot tie DHCP to ${interfaceName}: ${errorMessage(cause)}`, {
      hint: 'leave out --dhcp-interface and serve through a DHCP relay',
      cause,
    })
  }
}

/** One UDP port, on one interface if asked, that can follow that interface through its deletion and return. */
export class Listener {
  /** The bound port, once open. */
  port: number
  readonly #options: ListenerOptions
  #socket: Socket | undefined
  #sendNow: ((datagram: Buffer, to: Endpoint) => boolean) | undefined
  #interfaceIndex = 0
  #replies: Reply[] = []

  constructor(options: ListenerOptions) {
    this.#options = options
    this.port = options.port
  }

  get isOpen(): boolean {
    return this.#socket !== undefined
  }

  /** Binds, unless it is bound already to the interface as that now is. Throws an OperatorError. */
  async ensureOpen(): Promise<void> {
    const { service, flag, interfaceName, bindAddress } = this.#options
    const device = interfaceName ? await loadDevice(interfaceName) : await loadShortcuts()
    const index = interfaceName && device ? device.interfaceIndex(interfaceName) : 0
    if (this.#socket && index === this.#interfaceIndex) return
    await this.close()

    // Destinations are always numeric, so the resolver and its extra tick are skipped.
    const socket = createSocket({ type: 'udp4', lookup: (address, _options, done) => done(null, address, 4) })
    let fd: number | undefined
    try {
      fd = device?.bindUdp(interfaceName ? ANY_ADDRESS : bindAddress, this.port, interfaceName)
      await new Promise<void>((resolve, reject) => {
        socket.once('error', reject).once('listening', resolve)
        socket.bind(fd === undefined ? { address: bindAddress, port: this.port } : { fd })
      })
      socket.setRecvBufferSize(RECEIVE_BUFFER_BYTES)
      if (interfaceName) socket.setBroadcast(true)
      if (fd !== undefined) device?.forceReceiveBuffer(fd, RECEIVE_BUFFER_BYTES)
    } catch (cause) {
      socket.close()
      const address = interfaceName ? `${ANY_ADDRESS}%${interfaceName}` : bindAddress
      throw listenError({ service, protocol: 'udp', address, port: this.port, flag, cause })
    }
    socket.on('error', (error) => this.#options.onError(error))
    let allowance = READ_AT_ONCE
    const [receives, sends] = [!isTurnedOff('dhcp-receive'), !isTurnedOff('dhcp-send')]
    socket.on('message', (datagram, sender) => {
      this.#options.onDatagram(datagram, sender)
      if (allowance === READ_AT_ONCE) setImmediate(() => (allowance = READ_AT_ONCE))
      while (--allowance > 0 && fd !== undefined && receives) {
        const next = device?.receiveWaiting(fd)
        if (!next) break
        uses['dhcp-receive']++
        this.#options.onDatagram(next[0], next[1])
      }
      this.#sendReplies()
    })
    this.#socket = socket
    this.#sendNow = (datagram, to) => sends && fd !== undefined && device?.sendNow(fd, datagram, to) === true
    this.#interfaceIndex = index
    this.port = socket.address().port
  }

  /** Only from within `onDatagram`. */
  send(...reply: Reply): void {
    if (this.#replies.push(reply) >= SEND_AT_ONCE) this.#sendReplies()
  }

  #sendReplies(): void {
    for (const [datagram, to, onFailure] of this.#replies.splice(0)) {
      if (this.#sendNow?.(datagram, to)) {
        uses['dhcp-send']++
        continue
      }
      try {
        this.#socket?.send(datagram, to.port, to.address, (error) => error && onFailure(error))
      } catch (error) {
        // Such as to port 0.
        onFailure(error as Error)
      }
    }
  }

  async close(): Promise<void> {
    const socket = this.#socket
    this.#socket = undefined
    if (socket) await new Promise<void>((resolve) => socket.close(resolve))
  }
}
