// Two calls of etcd's own gRPC API, which answers even without a quorum and with expired certificates.
import { X509Certificate } from 'node:crypto'
import { once } from 'node:events'
import { connect as connectHttp2, type ClientHttp2Session } from 'node:http2'
import { Duplex } from 'node:stream'
import { connect as connectTls } from 'node:tls'
import type { KeyPair } from '../../common/certificates.ts'
import { textField } from '../../common/json.ts'
import { timeLimit, unlessAborted } from '../../common/wait.ts'

const SILENCE_MS = 30_000
const CONNECT_MS = 5000
const [VARINT, BYTES] = [0, 2]

/** The fields of a protobuf message that are numbers or bytes, by their numbers. */
export function protobufFields(message: Buffer): Map<number, number | Buffer> {
  const fields = new Map<number, number | Buffer>()
  let at = 0
  const varint = (): number => {
    for (let [value, factor] = [0, 1]; ; factor *= 128) {
      const byte = message.readUInt8(at++)
      value += (byte & 127) * factor
      if (byte < 128) return value
    }
  }
  while (at < message.length) {
    const tag = varint()
    if (![VARINT, BYTES].includes(tag % 8)) throw new RangeError('it sent a field of an unknown type')
    const value = varint()
    fields.set(Math.floor(tag / 8), tag % 8 === VARINT ? value : message.subarray(at, (at += value)))
  }
  return fields
}

function bytesIn(message: Buffer, field: number): Buffer {
  const value = protobufFields(message).get(field)
  return typeof value === 'object' ? value : Buffer.alloc(0)
}

export class EtcdMemberClient implements Disposable {
  readonly #session: ClientHttp2Session

  private constructor(session: ClientHttp2Session) {
    this.#session = session
  }

  /** `transport` leads to a member's client port. Its certificate must be of `ca`, but may have expired. */
  static async open(transport: Duplex, ca: string, client: KeyPair): Promise<EtcdMemberClient> {
    const identity = { cert: client.certificate, key: client.key }
    const socket = connectTls({ socket: transport, ...identity, ALPNProtocols: ['h2'], rejectUnauthorized: false })
    try {
      using limit = timeLimit(CONNECT_MS, () => new Error('it does not answer'))
      await unlessAborted(once(socket, 'secureConnect'), limit.signal)
      if (!socket.getPeerX509Certificate()?.verify(new X509Certificate(ca).publicKey)) {
        throw new Error("its certificate is not of this cluster's CA")
      }
      return new EtcdMemberClient(
        connectHttp2('https://etcd', { createConnection: () => socket }).on('error', () => {}),
      )
    } catch (error) {
      for (const stream of [socket, transport]) stream.on('error', () => {}).destroy()
      throw error
    }
  }

  async *#call(method: string, signal: AbortSignal): AsyncGenerator<Buffer> {
    const headers = { ':method': 'POST', ':path': `/etcdserverpb.Maintenance/${method}`, te: 'trailers' }
    const stream = this.#session.request({ ...headers, 'content-type': 'application/grpc' }, { signal })
    const ending: Record<string, unknown> = {}
    for (const event of ['response', 'trailers']) stream.on(event, (fields: object) => Object.assign(ending, fields))
    stream.setTimeout(SILENCE_MS, () => stream.destroy(new Error('it went silent')))
    // A message is a flag, its length and its bytes. Both requests are empty.
    stream.end(Buffer.alloc(5))
    let pending = Buffer.alloc(0)
    for await (const chunk of stream) {
      pending = Buffer.concat([pending, chunk as Buffer])
      while (pending.length >= 5 && pending.length >= 5 + pending.readUInt32BE(1)) {
        const end = 5 + pending.readUInt32BE(1)
        yield pending.subarray(5, end)
        pending = pending.subarray(end)
      }
    }
    if (ending['grpc-status'] !== '0') throw new Error(textField(ending, 'grpc-message') ?? 'it broke off')
  }

  async revision(signal: AbortSignal): Promise<number> {
    let revision = 0
    for await (const status of this.#call('Status', signal))
      revision = Number(protobufFields(bytesIn(status, 1)).get(3) ?? 0)
    return revision
  }

  async *snapshot(signal: AbortSignal): AsyncGenerator<Buffer> {
    for await (const message of this.#call('Snapshot', signal)) yield bytesIn(message, 3)
  }

  [Symbol.dispose](): void {
    this.#session.destroy()
  }
}
