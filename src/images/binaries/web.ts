import { InputError } from '../../common/errors.ts'
import { HttpClient } from '../../net/http/client.ts'
import { readBody, statusError, withRetries } from '../../net/http/download.ts'

/** For messages: a URL's login and query may be secrets. */
export function shownUrl(url: string): string {
  const { origin, pathname } = new URL(url)
  return origin + pathname
}

/** A small document. Fails with `not-published` if the server has none there. */
export async function fetchDocument(url: string, maxBytes: number, signal: AbortSignal): Promise<Buffer> {
  await using client = new HttpClient({ signal })
  return await withRetries(client.options, async () => {
    const response = await client.request(new URL(url))
    if (response.status === 200) return readBody(response, maxBytes)
    await response.discard()
    if (![401, 403, 404, 410].includes(response.status)) throw statusError(response)
    throw new InputError('not-published', `${shownUrl(url)} answered HTTP ${response.status}`, {
      hint: 'check the version and the address',
    })
  })
}
