import { InputError } from '../../common/errors.ts'
import { HttpClient } from '../../net/http/client.ts'
import { fetchBody, statusError } from '../../net/http/download.ts'

/** For messages: a URL's login and query may be secrets. */
export function shownUrl(url: string): string {
  const { origin, pathname } = new URL(url)
  return origin + pathname
}

/** A small document. Fails with `not-published` if the server has none there. */
export async function fetchDocument(url: string, maxBytes: number, signal: AbortSignal): Promise<Buffer> {
  await using client = new HttpClient({ signal })
  return await fetchBody(client, url, maxBytes, (response) => {
    if (![401, 403, 404, 410].includes(response.status)) return statusError(response)
    return new InputError('not-published', `${shownUrl(url)} answered HTTP ${response.status}`, {
      hint: 'check the version and the address',
    })
  })
}

export function notBundled(what: string): InputError {
  return new InputError('not-bundled', `the cluster is offline, and the cache lacks ${what}`, {
    hint: 'run "metalman image bundle" where there is internet, and give this command or the server that --cache-dir',
  })
}
