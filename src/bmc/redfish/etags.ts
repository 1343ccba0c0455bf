// BMCs disagree on what If-Match must hold, and some refuse the very tag that they sent.
import { textAt } from './body.ts'
import type { Reply, Send } from './reply.ts'
import type { RedfishBody } from './service.ts'

const WRONG_TAG = new Set([412, 428])

function tagsOf(resource: Reply): string[] {
  return [resource.header('etag'), textAt(resource.body, '@odata.etag')]
    .filter((tag) => tag !== undefined)
    .filter((tag) => /^[ -~]{1,1024}$/.test(tag) && !/^(W\/)?("")?$/.test(tag))
}

/** Resolves with the first answer that is not about the tag, or else the last. */
export async function patchWithEtag(
  http: { send: Send; read: (path: string) => Promise<Reply> },
  path: string,
  body: RedfishBody,
): Promise<Reply> {
  const patch = (tag: string | undefined): Promise<Reply> =>
    http.send({ method: 'PATCH', path, body, headers: tag === undefined ? {} : { 'If-Match': tag } })
  const [first] = tagsOf(await http.read(path))
  let reply = await patch(first)
  if (!WRONG_TAG.has(reply.status)) return reply

  const fresh = tagsOf(await http.read(path))
  const forms = new Set([...fresh.flatMap((tag) => [tag, tag.replace(/^W\//, '')]), '*', undefined])
  forms.delete(first)
  for (const form of forms) {
    reply = await patch(form)
    if (!WRONG_TAG.has(reply.status)) break
  }
  return reply
}
