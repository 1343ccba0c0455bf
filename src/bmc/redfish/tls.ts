// Opens connections to a BMC. None is handed out, and so none is written to, before its certificate was accepted.
import { constants } from 'node:crypto'
import { once } from 'node:events'
import net from 'node:net'
import tls from 'node:tls'
import { formatDuration } from '../../common/duration.ts'
import { errorCode, errorMessage, InputError, OperatorError, TimeoutError } from '../../common/errors.ts'
import { timeLimit } from '../../common/wait.ts'
import { hostOf } from '../../net/http/proxy.ts'
import { LIMITS } from './limits.ts'
import type { RedfishConnection } from './service.ts'

type Peer = Pick<RedfishConnection, 'label' | 'origin' | 'caBundle' | 'weakTls' | 'checkFingerprint'>

const STRONG: tls.SecureContextOptions = { minVersion: 'TLSv1.2', ciphers: `${tls.DEFAULT_CIPHERS}:!kRSA` }
const WEAK: tls.SecureContextOptions = {
  minVersion: 'TLSv1',
  ciphers: 'DEFAULT:!aNULL:!eNULL:@SECLEVEL=0',
  secureOptions: constants.SSL_OP_LEGACY_SERVER_CONNECT,
}
const KEPT_CONTEXTS = 16
const contexts = new Map<string, tls.SecureContext>()

/** Shared, because making one costs as much as a handshake. */
function contextFor({ caBundle, weakTls = false }: Peer): tls.SecureContext {
  const key = `${weakTls} ${caBundle ?? ''}`
  // Even an empty list keeps Node from loading its own authorities.
  const context = contexts.get(key) ?? tls.createSecureContext({ ...(weakTls ? WEAK : STRONG), ca: caBundle ?? [] })
  if (!contexts.has(key) && contexts.size >= KEPT_CONTEXTS) contexts.clear()
  contexts.set(key, context)
  return context
}

/** OpenSSL's messages hold source paths and addresses; its code says the same. */
export function networkCause(error: unknown): string {
  const code = errorCode(error)
  if (code?.startsWith('ERR_SSL_')) return code.slice('ERR_SSL_'.length).replaceAll('_', ' ').toLowerCase()
  return /SSL routines:[^:]*:([^:]+)/.exec(errorMessage(error))?.[1] ?? (errorMessage(error) || String(code))
}

function dial(peer: Peer): net.Socket {
  const url = new URL(peer.origin)
  const host = hostOf(url)
  if (url.protocol === 'http:') return net.connect({ host, port: Number(url.port || 80) })
  // No `session` is ever offered: a resumed handshake shows no certificate.
  return tls.connect({
    host,
    port: Number(url.port || 443),
    servername: net.isIP(host) ? undefined : host,
    secureContext: contextFor(peer),
    rejectUnauthorized: peer.caBundle !== undefined,
    ...(peer.weakTls && { minDHSize: 512 }),
  })
}

function handshakeError(peer: Peer, socket: tls.TLSSocket, cause: unknown): OperatorError {
  const { label, origin } = peer
  if (peer.caBundle !== undefined && socket.authorizationError) {
    const message = `${label} at ${origin} has a certificate that the CA does not vouch for: ${networkCause(cause)}`
    const hint = "check the CA file, and that the BMC's address is a name in its certificate"
    return new OperatorError('bmc-certificate', message, { hint, cause })
  }
  const hint = peer.weakTls
    ? 'check that this port speaks HTTPS'
    : 'check that this port speaks HTTPS; if its firmware is old, update it or set weakTLS for this BMC'
  const message = `${label} at ${origin} failed the TLS handshake: ${networkCause(cause)}`
  return new OperatorError('bmc-unreachable', message, { hint, cause })
}

/** The socket lasts until `signal` aborts. */
export async function connectChecked(peer: Peer, signal: AbortSignal): Promise<net.Socket> {
  signal.throwIfAborted()
  const socket = dial(peer).setNoDelay(true)
  const end = (): void => void socket.destroy()
  signal.addEventListener('abort', end)
  // An error may come while the fingerprint is being checked, when nobody else listens.
  socket.on('error', end).once('close', () => signal.removeEventListener('abort', end))
  let reached = false
  socket.once('connect', () => (reached = true))
  try {
    await once(socket, socket instanceof tls.TLSSocket ? 'secureConnect' : 'connect', { signal })
    if (!(socket instanceof tls.TLSSocket) || peer.caBundle !== undefined) return socket
  } catch (cause) {
    end()
    signal.throwIfAborted()
    if (reached && socket instanceof tls.TLSSocket) throw handshakeError(peer, socket, cause)
    const message = `${peer.label} cannot be reached at ${peer.origin}: ${networkCause(cause)}`
    throw new OperatorError('bmc-unreachable', message, { hint: 'check its address and the route to it', cause })
  }
  try {
    const fingerprint = socket.getPeerX509Certificate()?.fingerprint256
    if (!fingerprint) throw new OperatorError('bmc-certificate', `${peer.label} showed no certificate`)
    await peer.checkFingerprint(fingerprint.toLowerCase())
    if (socket.destroyed) throw new OperatorError('bmc-unreachable', `${peer.label} hung up after the TLS handshake`)
    return socket
  } catch (error) {
    end()
    throw error
  }
}

export interface FingerprintRequest {
  origin: string
  weakTls?: boolean
  signal: AbortSignal
  /** Starts every message; `BMC` by default. */
  label?: string
}

/** The SHA-256 of the certificate that the BMC shows now. Nothing is sent but the handshake. */
export async function fetchFingerprint(request: FingerprintRequest): Promise<string> {
  const { origin, weakTls, signal, label = 'BMC' } = request
  if (new URL(origin).protocol !== 'https:') {
    throw new InputError('bmc-unsupported', `${label} at ${origin} speaks plain HTTP and has no certificate`, {
      hint: 'give it an https:// address',
    })
  }
  let seen = ''
  const checkFingerprint = async (fingerprint: string): Promise<void> => void (seen = fingerprint)
  const silence = `${label} at ${origin} did not answer within ${formatDuration(LIMITS.requestMs)}`
  using limit = timeLimit(LIMITS.requestMs, () => new TimeoutError('bmc-timeout', silence), signal)
  const socket = await connectChecked({ label, origin, weakTls, checkFingerprint }, limit.signal)
  socket.destroy()
  return seen
}
