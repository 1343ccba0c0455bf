import { Agent, type Dispatcher, ProxyAgent, request } from 'undici'
import { errorCode, errorMessage, OperatorError, TimeoutError } from '../../common/errors.ts'
import { isLocalHost, proxyFor } from './proxy.ts'

export interface HttpOptions {
  /** Where proxy settings are read from. */
  env?: NodeJS.ProcessEnv
  signal?: AbortSignal
  /** How long a peer may stay silent. */
  stallMs?: number
  /** The first pause before trying again; it doubles. */
  retryMs?: number
}

export interface HttpRequest {
  method?: 'GET' | 'HEAD' | 'POST'
  headers?: Record<string, string>
  body?: string
}

export interface HttpResponse {
  /** Who answered, after redirects. */
  url: URL
  status: number
  header(name: string): string | undefined
  body: AsyncIterable<Buffer>
  discard(): Promise<void>
}

const STALL_MS = 30_000
const CONNECT_MS = 10_000
const MAX_REDIRECTS = 10
export const REDIRECTS = new Set([301, 302, 303, 307, 308])

/** Errors name the host only: the rest of a redirected URL is often a signed secret. */
function networkError(url: URL, error: unknown, proxied: boolean): OperatorError {
  const code = errorCode(error) ?? ''
  const peer = proxied ? `${url.host} (through the proxy)` : url.host
  const options = { cause: error, hint: 'check the address, the network and HTTPS_PROXY' }
  if (code.endsWith('_TIMEOUT') || code === 'ETIMEDOUT') {
    return new TimeoutError('stalled', `${peer} did not answer in time`, options)
  }
  if (/CERT|UNABLE_TO_|INVALID_(?:CA|PURPOSE)/.test(code)) {
    return new OperatorError('untrusted-certificate', `cannot trust ${peer}: ${errorMessage(error)}`, {
      cause: error,
      hint: 'for a private authority, set NODE_EXTRA_CA_CERTS to its certificate file',
    })
  }
  if (/^ERR_SSL_(?:WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG)$|^EPROTO$/.test(code)) {
    return new OperatorError('not-tls', `${peer} does not speak HTTPS`, {
      cause: error,
      hint: 'plain HTTP is used only for localhost and private IP addresses, so name it by its address',
    })
  }
  return new OperatorError('unreachable', `connection to ${peer} failed: ${errorMessage(error) || code}`, options)
}

/** Requests with proxies, time limits and safe redirects. Every failure is an OperatorError, or the signal's reason. */
export class HttpClient implements AsyncDisposable {
  readonly options: HttpOptions
  readonly #dispatchers = new Map<string | undefined, Dispatcher>()

  constructor(options: HttpOptions = {}) {
    this.options = options
  }

  /** The caller reads or discards the body. `authorization` is dropped permanently at a redirect to another origin. */
  async request(first: URL, init: HttpRequest = {}): Promise<HttpResponse> {
    const headers = { 'user-agent': 'metalman', ...init.headers } as Record<string, string>
    let url = first
    for (let hop = 0; hop <= MAX_REDIRECTS; hop++) {
      const response = await this.#send(url, { ...init, headers })
      const location = response.header('location')
      // A POST's body may be a credential, so it is never sent on.
      if (!REDIRECTS.has(response.status) || !location || init.method === 'POST') return response
      await response.discard()
      const next = URL.canParse(location, url.href) ? new URL(location, url) : undefined
      const mayBePlain = next?.protocol === 'http:' && (first.protocol === 'http:' || isLocalHost(next))
      if (!next || (next.protocol !== 'https:' && !mayBePlain)) {
        throw new OperatorError('bad-redirect', `${url.host} redirects to an address that is not HTTPS`)
      }
      if (next.origin !== url.origin) delete headers.authorization
      url = next
    }
    throw new OperatorError('bad-redirect', `${first.host} redirects more than ${MAX_REDIRECTS} times`)
  }

  async #send(url: URL, init: HttpRequest): Promise<HttpResponse> {
    const { signal, stallMs = STALL_MS, env = process.env } = this.options
    const proxy = proxyFor(url, env)
    const fail = (error: unknown): never => {
      signal?.throwIfAborted()
      throw networkError(url, error, proxy !== undefined)
    }
    const dispatcher = this.#dispatcher(proxy)
    const limits = { headersTimeout: stallMs, bodyTimeout: stallMs }
    const { statusCode, headers, body } = await request(url, { ...init, ...limits, dispatcher, signal }).catch(fail)
    // A body that breaks before anyone reads it must not end the process; a reader still sees the error.
    body.on('error', () => {})
    async function* chunks(): AsyncGenerator<Buffer> {
      try {
        yield* body
      } catch (error) {
        fail(error)
      }
    }
    return {
      url,
      status: statusCode,
      header: (name) => [headers[name] ?? []].flat().join(', ') || undefined,
      body: chunks(),
      discard: () => body.dump().catch(() => {}),
    }
  }

  #dispatcher(proxy: string | undefined): Dispatcher {
    const timeout = Math.min(CONNECT_MS, this.options.stallMs ?? CONNECT_MS)
    // Node gives each address of a dual-stack host 250 ms, and then ends that attempt for the next address.
    const connect = { timeout, autoSelectFamilyAttemptTimeout: Math.max(timeout / 4, 250) }
    // Proxies commonly refuse CONNECT to any port but 443, so plain HTTP is not tunnelled.
    const dispatcher =
      this.#dispatchers.get(proxy) ??
      (proxy
        ? new ProxyAgent({ uri: proxy, proxyTunnel: false, proxyTls: connect, requestTls: connect })
        : new Agent({ connect }))
    this.#dispatchers.set(proxy, dispatcher)
    return dispatcher
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([...this.#dispatchers.values()].map((dispatcher) => dispatcher.destroy()))
  }
}
