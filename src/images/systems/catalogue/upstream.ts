import { OperatorError } from '../../../common/errors.ts'
import { type JsonObject, parseObject } from '../../../common/json.ts'
import type { HttpClient } from '../../../net/http/client.ts'
import { fetchBody, statusError } from '../../../net/http/download.ts'

const MAX_DOCUMENT_BYTES = 16 * 1024 * 1024

/** Reads the small documents that describe one system's builds. */
export class Upstream {
  readonly #client: HttpClient
  readonly #about: { subject: string; versionPattern: RegExp; hint: string }

  /** `subject` begins every error, and `hint` is the next step where the site's content is at fault. */
  constructor(client: HttpClient, about: { subject: string; versionPattern: RegExp; hint: string }) {
    this.#client = client
    this.#about = about
  }

  fault(reason: string): OperatorError {
    const { subject, hint } = this.#about
    return new OperatorError('not-in-catalogue', `cannot find ${subject}: ${reason}`, { hint })
  }

  bytes(url: string): Promise<Buffer> {
    return fetchBody(this.#client, url, MAX_DOCUMENT_BYTES, (response) => {
      const error = statusError(response)
      return error.code === 'http-error' ? this.fault(`${error.message} for ${url}`) : error
    })
  }

  async json(url: string): Promise<JsonObject> {
    const document = parseObject((await this.bytes(url)).toString())
    if (!document) throw this.fault(`${url} is not a JSON object`)
    return document
  }

  /** `text`, which the document at `url` gave, if it is a version. */
  version(text: string | undefined, url: string): string {
    if (text === undefined || !this.#about.versionPattern.test(text)) throw this.fault(`${url} names no usable version`)
    return text
  }

  /** From a document of `KEY=value` lines. */
  async versionUnder(key: string, url: string): Promise<string> {
    const line = (await this.#lines(url)).find((each) => each.startsWith(`${key}=`))
    return this.version(line?.slice(key.length + 1).replace(/^"(.*)"$/, '$1'), url)
  }

  /** `sha256:HEX` or `sha512:HEX`, from the list that lies beside the file. */
  async checksum(directory: string, file: string, algorithm: 'sha256' | 'sha512'): Promise<string> {
    const url = `${directory}/${algorithm.toUpperCase()}SUMS`
    const found = (await this.checksums(url, algorithm)).get(file)
    if (!found) throw this.fault(`${url} has no checksum for ${file}`)
    return found
  }

  /** By file name, from a list as `sha256sum` writes it, with `--tag` or without. */
  async checksums(url: string, algorithm: 'sha256' | 'sha512'): Promise<Map<string, string>> {
    const entries = (await this.#lines(url)).flatMap((line) => {
      const { digest = '', name = '' } =
        (
          /^(?<digest>[\da-f]+) [ *](?<name>.+)$/i.exec(line) ??
          /^SHA\d+ \((?<name>.+)\) = (?<digest>[\da-f]+)$/i.exec(line)
        )?.groups ?? {}
      return digest.length === (algorithm === 'sha256' ? 64 : 128)
        ? [[name, `${algorithm}:${digest.toLowerCase()}`] as const]
        : []
    })
    return new Map(entries)
  }

  async #lines(url: string): Promise<string[]> {
    return (await this.bytes(url))
      .toString()
      .split('\n')
      .map((line) => line.trim())
  }
}

/** What lies at a path of keys in parsed JSON. */
export function valueAt(document: unknown, ...path: string[]): unknown {
  return path.reduce((value, key) => (value as JsonObject | null | undefined)?.[key], document)
}
