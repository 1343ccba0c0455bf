import type { Secret } from '../api/secret-schema.ts'
import { errorMessage, hasCode, OperatorError } from '../common/errors.ts'
import { parseObject, textField } from '../common/json.ts'
import { HttpClient, type HttpOptions, type HttpRequest, type HttpResponse } from '../net/http/client.ts'
import { downloadFile, readBody, statusError, withRetries } from '../net/http/download.ts'
import { isLocalHost } from '../net/http/proxy.ts'
import { type Credential, dockerCredentials, secretCredentials } from './credentials.ts'
import { LIMITS } from './limits.ts'
import { type Descriptor, digestOf, type ImageSource, INDEX_TYPES, MANIFEST_TYPES, verifyBytes } from './manifest.ts'
import { DIGEST, DOCKER_HUB, type RegistryReference } from './reference.ts'
import { answerChallenge } from './registry-auth.ts'

const ACCEPT = { accept: [...INDEX_TYPES, ...MANIFEST_TYPES].join(', ') }
const isRefusal = ({ status }: HttpResponse): boolean => status === 401 || status === 403

/** One repository of a registry that speaks the OCI distribution protocol. */
export class RegistrySource implements ImageSource {
  readonly #image: RegistryReference
  readonly #secrets: Secret[]
  readonly #http: HttpClient
  #origin: string | undefined
  #authorization: string | undefined
  #logins: { credentials: Credential[]; problems: string[] } | undefined

  constructor(image: RegistryReference, secrets: Secret[], options: HttpOptions) {
    this.#image = image
    this.#secrets = secrets
    this.#http = new HttpClient(options)
  }

  async top(known: string | undefined): Promise<Buffer | undefined> {
    const { digest, tag } = this.#image
    const path = `manifests/${digest ?? tag}`
    // Docker Hub counts a GET of a manifest against its pull limit, but not a HEAD.
    if (known && (await this.#peek(path)) === known) return undefined
    const { bytes, response } = await this.#read(path)
    const announced = response.header('docker-content-digest') ?? ''
    // Signed schema 1 manifests hash differently, and are refused later with a better reason.
    const checkable = DIGEST.test(announced) && !response.header('content-type')?.includes('prettyjws')
    const expected = digest ?? (checkable ? announced : digestOf(bytes))
    return verifyBytes(bytes, { digest: expected, size: bytes.length })
  }

  async document({ digest }: Descriptor, kind: 'manifests' | 'blobs'): Promise<Buffer> {
    return (await this.#read(`${kind}/${digest}`)).bytes
  }

  async layer({ digest, size }: Descriptor, path: string, onBytes: (total: number) => void): Promise<string> {
    const get = (headers: Record<string, string>): Promise<HttpResponse> => this.#get(`blobs/${digest}`, headers)
    await downloadFile({ get, path, size, onBytes }, this.#http.options)
    return path
  }

  #peek(path: string): Promise<string | undefined> {
    return withRetries(this.#http.options, async () => {
      const response = await this.#authorized(path, { method: 'HEAD', headers: ACCEPT })
      await response.discard()
      return response.status === 200 ? response.header('docker-content-digest') : undefined
    })
  }

  #read(path: string): Promise<{ bytes: Buffer; response: HttpResponse }> {
    return withRetries(this.#http.options, async () => {
      const response = await this.#get(path, ACCEPT)
      return { bytes: await readBody(response, LIMITS.documentBytes), response }
    })
  }

  async #get(path: string, headers: Record<string, string>): Promise<HttpResponse> {
    const response = await this.#authorized(path, { headers })
    if (response.status === 200 || response.status === 206) return response
    const body = await readBody(response, LIMITS.documentBytes).catch(() => '')
    const errors = parseObject(body.toString())?.errors
    const said = textField(Array.isArray(errors) && errors[0], 'message')
    const detail = said ? ` (${said.slice(0, 200).replace(/\p{Cc}/gu, ' ')})` : ''
    if (response.status !== 404) throw statusError(response, detail)
    const { registry, repository } = this.#image
    throw new OperatorError(
      'image-not-found',
      `${registry} has no ${path.replace('s/', ' ')} in ${repository}${detail}`,
      {
        hint: 'check the name and the tag',
      },
    )
  }

  /** Credentials are looked up and sent only once the registry asks; each is tried in turn, then none at all. */
  async #authorized(path: string, init: HttpRequest): Promise<HttpResponse> {
    const first = await this.#send(path, init)
    // Whoever we were redirected to has no claim on the registry's credentials.
    if (first.status !== 401 || first.url.origin !== this.#origin) return first
    await first.discard()
    const { credentials, problems } = (this.#logins ??= await this.#findLogins())
    for (const credential of [...credentials, undefined]) {
      this.#authorization = await answerChallenge(this.#http, first, this.#image.repository, credential)
      if (!this.#authorization) continue
      const response = await this.#send(path, init)
      if (!isRefusal(response)) return response
      await response.discard()
    }
    const { registry, repository } = this.#image
    const origins = [...new Set(credentials.map(({ origin }) => origin))].join(' and ')
    const how = origins ? `with the credentials from ${origins}` : 'without credentials'
    const message = [`${registry} refused access to ${repository} ${how}`, ...problems].join('; ')
    throw new OperatorError('registry-unauthorized', message, {
      hint: `check the name, then run "docker login ${registry}" or give a pull secret`,
    })
  }

  /** A broken source of credentials matters only if access is refused: a public image does not need it. */
  async #findLogins(): Promise<{ credentials: Credential[]; problems: string[] }> {
    const { env = process.env, signal } = this.#http.options
    const fromSecret = async (secret: Secret): Promise<Credential[]> => {
      const found = secretCredentials(secret, this.#image)
      if (found.length > 0) return found
      throw new OperatorError('bad-pull-secret', `pull secret ${secret.metadata.name} has no entry for this registry`)
    }
    const sources = [...this.#secrets.map(fromSecret), dockerCredentials(this.#image, { env, signal })]
    const results = await Promise.allSettled(sources)
    return {
      credentials: results.flatMap((result) => (result.status === 'fulfilled' ? result.value : [])),
      problems: results.flatMap((result) => (result.status === 'rejected' ? [errorMessage(result.reason)] : [])),
    }
  }

  async #send(path: string, init: HttpRequest): Promise<HttpResponse> {
    const { registry, repository } = this.#image
    const headers = { ...init.headers, ...(this.#authorization && { authorization: this.#authorization }) }
    const sendTo = async (origin: string): Promise<HttpResponse> => {
      const response = await this.#http.request(new URL(`/v2/${repository}/${path}`, origin), { ...init, headers })
      this.#origin = new URL(origin).origin
      return response
    }
    if (this.#origin) return sendTo(this.#origin)
    const secure = `https://${registry === DOCKER_HUB ? 'registry-1.docker.io' : registry}`
    try {
      return await sendTo(secure)
    } catch (error) {
      // A bad certificate is never a reason to do without TLS.
      const lacksTls = hasCode(error, 'not-tls', 'unreachable', 'stalled')
      if (!lacksTls || !isLocalHost(new URL(secure))) throw error
      return sendTo(`http://${registry}`)
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#http[Symbol.asyncDispose]()
  }
}
