import { errorMessage } from '../../common/errors.ts'
import type { Report } from '../../common/report.ts'
import { type Content, contentOfBytes, openContent, type Outcome } from '../../net/content.ts'
import type { FileRequest, ResolveFile } from '../contracts.ts'
import { missEvent, outcomeEvent } from '../file-events.ts'
import { Blocks } from './blocks.ts'
import type { Listener } from './listeners.ts'
import { negotiate, type Terms } from './options.ts'
import { openOutlet, type Outlet, type OwnOutlet, plainOutlet } from './outlet.ts'
import { encodeError, ERROR_CODE, parsePacket, type ReadRequest } from './packets.ts'
import { netasciiReader, octetReader } from './readers.ts'
import { sendTo, type Peer } from './socket.ts'
import { Transfer } from './transfer.ts'

export interface SessionOptions {
  request: ReadRequest
  path: string
  peer: Peer
  listener: Listener
  maxBlockSize: number
  singlePort: boolean
  stallMs: number
  resolve: ResolveFile
  report: Report
}

/** One read request, from its lookup to the release of its file and socket. */
export class Session {
  /** Set while blocks are being exchanged. */
  transfer: Transfer | undefined
  /** Set once the client has nothing more to expect, which is before the file and socket are closed. */
  over = false
  readonly #options: SessionOptions

  constructor(options: SessionOptions) {
    this.#options = options
  }

  /** Never rejects. */
  async run(): Promise<void> {
    const { path, peer, listener, resolve, report } = this.#options
    const request: FileRequest = {
      protocol: 'tftp',
      path,
      clientAddress: peer.address,
      serverAddress: listener.address,
    }
    let machine: string | undefined
    let content: Content | undefined
    let own: OwnOutlet | undefined
    try {
      const found = await resolve(request)
      machine = found.machine
      if (this.over) return
      if (found.kind !== 'file' && found.kind !== 'bytes') {
        // Firmware gives up at an error but asks again after silence, which is what a pending file needs.
        if (found.kind === 'missing') this.#refuse(ERROR_CODE.notFound, 'file not found')
        if (found.kind === 'failed') this.#refuse(ERROR_CODE.other, 'server error')
        return report(missEvent(request, found))
      }
      content = found.kind === 'file' ? await openContent(found.path) : contentOfBytes(found.bytes)
      const {
        request: { mode, options },
        maxBlockSize,
        singlePort,
      } = this.#options
      const terms = negotiate(options, mode === 'netascii' ? undefined : content.size, maxBlockSize)
      own = singlePort ? undefined : await openOutlet(listener.address, peer, terms)
      if (own) this.#listenOn(own)
      const outlet = own ?? plainOutlet(listener.socket, peer)
      if (!this.over) report(outcomeEvent(request, machine, await this.#send(content, terms, outlet)))
    } catch (error) {
      this.#refuse(ERROR_CODE.other, 'server error')
      report(missEvent(request, { kind: 'failed', type: 'read-failed', reason: errorMessage(error), machine }))
    } finally {
      this.over = true
      await Promise.all([content?.[Symbol.asyncDispose](), own?.close()])
    }
  }

  #refuse(code: number, text: string): void {
    sendTo(this.#options.listener.socket, this.#options.peer, encodeError(code, text))
  }

  #listenOn(outlet: OwnOutlet): void {
    const { peer } = this.#options
    const { socket } = outlet
    outlet.listen((datagram, sender) => {
      const packet = parsePacket(datagram)
      if (sender.port === peer.port && sender.address === peer.address) this.transfer?.receive(packet)
      else if (packet.kind === 'ack') sendTo(socket, sender, encodeError(ERROR_CODE.unknownPort, 'unknown transfer ID'))
    })
  }

  #send(content: Content, terms: Terms, outlet: Outlet): Promise<Outcome> {
    const { request, stallMs } = this.#options
    const isText = request.mode === 'netascii'
    const size = isText ? undefined : content.size
    const blocks = isText
      ? new Blocks(netasciiReader(content), terms.blockSize, 2 * content.size)
      : new Blocks(octetReader(content), terms.blockSize, content.size)
    return new Promise((resolve) => {
      this.transfer = new Transfer({
        blocks,
        terms,
        stallMs,
        send: (bytes) => outlet.send(bytes),
        burst: () => outlet.burst(),
        onEnd: (outcome) => {
          this.over = true
          resolve({ ...outcome, size })
        },
      })
      this.transfer.start()
    })
  }
}
