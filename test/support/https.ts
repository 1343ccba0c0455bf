import { once } from 'node:events'
import { request } from 'node:https'

/** What a pointer config tells a machine. */
export function readPointer(text: string) {
  const { config, security } = JSON.parse(text).ignition
  const [{ source, httpHeaders }] = config.merge
  const authorization: string = httpHeaders.find(({ name }: any) => name === 'Authorization').value
  return {
    url: source as string,
    ca: Buffer.from(security.tls.certificateAuthorities[0].source.split(',')[1], 'base64').toString(),
    headers: { Authorization: authorization },
    token: Buffer.from(authorization.slice('Bearer '.length), 'base64').toString(),
  }
}

/** One request on a connection of its own, with the server's certificate verified. */
export async function fetchTls({ url, token: _, ...options }: { url: string; [option: string]: any }) {
  const [response] = await once(request(url, { agent: false, ...options }).end(), 'response')
  const body = Buffer.concat(await response.toArray()).toString()
  return { status: response.statusCode as number, headers: response.headers, body }
}
