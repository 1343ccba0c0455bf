import { createServer, type Server, type ServerOptions } from 'node:https'
import type { Socket } from 'node:net'
import type { KeyPair } from '../../common/certificates.ts'
import { plainAddress } from './client-address.ts'

export type CertificateFor = (localAddress: string) => Promise<KeyPair>

const MIN_VERSION = 'TLSv1.2'

/**
 * An HTTPS server that holds each handshake back until it has a certificate for the address that was dialled.
 * `SNICallback` cannot do that, because a client that dials an address sends no name.
 */
export function createTlsServer(
  options: ServerOptions,
  certificateFor: CertificateFor,
  onFailure: (socket: Socket, error: unknown) => void,
): Server {
  const server = createServer({ ...options, minVersion: MIN_VERSION })
  const handshakeListeners = server.listeners('connection')
  let presented: KeyPair | undefined

  async function shakeHands(socket: Socket): Promise<void> {
    if (!socket.localAddress) return void socket.destroy()
    const pair = await certificateFor(plainAddress(socket.localAddress))
    if (socket.destroyed) return
    if (pair !== presented) server.setSecureContext({ cert: pair.certificate, key: pair.key, minVersion: MIN_VERSION })
    presented = pair
    for (const listener of handshakeListeners) listener.call(server, socket)
  }

  return server.removeAllListeners('connection').on('connection', (socket: Socket) => {
    socket.on('error', () => socket.destroy())
    shakeHands(socket).catch((error: unknown) => {
      onFailure(socket, error)
      socket.destroy()
    })
  })
}

const DISTRUST = 'it does not accept our certificate; check its CA, the host in its URL (--tls-san) and its clock'

export const isCertificateRefusal = (code: string): boolean =>
  /ALERT_(?:BAD_CERTIFICATE|UNKNOWN_CA|CERTIFICATE_)/.test(code)

/** Why a handshake failed, or undefined if the client merely left. */
export function describeHandshakeFailure(code: string): string | undefined {
  if (code === 'ERR_SSL_HTTP_REQUEST') return 'it spoke plain HTTP; the URL must begin with https://'
  if (isCertificateRefusal(code)) return DISTRUST
  return /^ERR_(?:SSL|TLS)_/.test(code) ? code : undefined
}
