// The bundle's container images, as the read-only half of the OCI distribution protocol.
import { InputError } from '../common/errors.ts'
import { parseObject, textField } from '../common/json.ts'
import { ContainerImages, parseContainerName } from '../images/containers.ts'
import { hasFile, readSmallFile } from '../images/files.ts'
import { LIMITS } from '../images/limits.ts'
import { INDEX_TYPES, MANIFEST_TYPES } from '../images/manifest.ts'
import { DIGEST } from '../images/reference.ts'
import type { Route } from '../net/http/routes.ts'
import { sendBytes, sendFile, sendText } from '../net/http/send.ts'
import type { HttpHandler } from '../net/http/server.ts'

const REQUEST = /^v2\/(.+)\/(manifests|blobs)\/([^/]+)$/

/** containerd names the registry that it means by `ns`. Other clients put that in front of the repository. */
async function digestFor(images: ContainerImages, name: string, tag: string): Promise<string | undefined> {
  try {
    return (await images.find(parseContainerName(`${name}:${tag}`)))?.digest
  } catch (error) {
    if (error instanceof InputError) return undefined
    throw error
  }
}

export function registryRoute(cacheDir: string): Route {
  const images = new ContainerImages(cacheDir)
  const handle: HttpHandler = async ({ request, response, path, query }) => {
    if (request.method !== 'GET' && request.method !== 'HEAD')
      return sendText(response, 405, undefined, { Allow: 'GET, HEAD' })
    const [, repository, kind, wanted = ''] = REQUEST.exec(path) ?? []
    if (!repository) return sendText(response, /^v2\/?$/.test(path) ? 200 : 404, '{}')
    const name = [query.get('ns'), repository].filter(Boolean).join('/')
    const digest = DIGEST.test(wanted) ? wanted : await digestFor(images, name, wanted)
    if (!digest || !(await hasFile(images.blobPath(digest)))) return sendText(response, 404)
    response.setHeader('Docker-Content-Digest', digest)
    if (kind === 'blobs') {
      await sendFile(response, images.blobPath(digest), 'application/octet-stream')
      return
    }
    const bytes = await readSmallFile(images.blobPath(digest), LIMITS.documentBytes).catch(() => undefined)
    const document = parseObject(String(bytes))
    if (!bytes || !document) return sendText(response, 404)
    const types = document.manifests ? INDEX_TYPES : MANIFEST_TYPES
    await sendBytes(response, bytes, types.find((type) => type === textField(document, 'mediaType')) ?? types[0] ?? '')
  }
  return [/^v2(?:\/|$)/, handle]
}
