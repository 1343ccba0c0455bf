import { once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import { text } from 'node:stream/consumers'
import { Blobs, type Descriptor } from './oci.ts'

type Request = IncomingMessage & { body: string }
/** Returns something truthy once it has dealt with the request. */
type Handler = (request: Request, response: ServerResponse) => unknown

/** An HTTP server on loopback that keeps the requests it got. */
export async function serveHttp(handle: Handler) {
  const requests: Request[] = []
  const server = createServer(async (incoming, response) => {
    const request = Object.assign(incoming, { body: await text(incoming) })
    requests.push(request)
    handle(request, response)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const stop = () => new Promise<void>((resolve) => server.close(() => resolve()).closeAllConnections())
  return { host: `127.0.0.1:${(server.address() as any).port}`, server, requests, stop, [Symbol.asyncDispose]: stop }
}

/** A registry whose every repository has the same tags. Set `intercept` to make it ask for a login or misbehave. */
export async function memoryRegistry() {
  const blobs = new Blobs()
  const tags = new Map<string, Descriptor>()
  const http = await serveHttp((request, response) => {
    if (registry.intercept?.(request, response)) return
    const name = request.url.split('/').at(-1)
    const digest = tags.get(name)?.digest ?? name
    const bytes = blobs.get(digest)
    if (!bytes) return response.writeHead(404).end('{"errors":[{"message":"manifest unknown"}]}')
    const start = Number(/^bytes=(\d+)-$/.exec(request.headers.range ?? '')?.[1] ?? 0)
    if (start > 0) response.setHeader('content-range', `bytes ${start}-${bytes.length - 1}/${bytes.length}`)
    response.writeHead(start > 0 ? 206 : 200, { 'docker-content-digest': digest }).end(bytes.subarray(start))
  })
  const registry = {
    ...http,
    blobs,
    tags,
    intercept: undefined as Handler | undefined,
    async publish(tag: string, files: Record<string, string | Uint8Array>) {
      const image = await blobs.diskImage(files)
      tags.set(tag, image)
      const layer: Descriptor = blobs.json(image).layers[0]
      return { reference: `${http.host}/team/boot:${tag}`, digest: image.digest, layer }
    },
    /** Sends half of this blob, and then nothing. */
    stall({ digest }: Descriptor) {
      const bytes = blobs.get(digest)
      registry.intercept = (request, response) =>
        request.url.endsWith(digest) && (response.write(bytes.subarray(0, bytes.length >> 1)), true)
    },
    requestsFor: ({ digest }: Descriptor) => http.requests.filter(({ url }) => url.endsWith(digest)),
  }
  return registry
}

export function pullSecret(name: string, auths: object): any {
  const data = { '.dockerconfigjson': btoa(JSON.stringify({ auths })) }
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name }, type: 'kubernetes.io/dockerconfigjson', data }
}

export const basicHeader = (login: string) => `Basic ${btoa(login)}`

export function requireBasic(login: string): Handler {
  return (request, response) =>
    request.headers.authorization !== basicHeader(login) &&
    response.writeHead(401, { 'www-authenticate': 'Basic realm="test"' }).end()
}
