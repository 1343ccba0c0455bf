// Every response here states its length: without one Node sends chunks, on which iPXE stalls.
import { createHash } from 'node:crypto'
import { STATUS_CODES, type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse } from 'node:http'
import parseRange from 'range-parser'
import { contentOfBytes, openContent, type Content, type Outcome } from '../content.ts'
import { streamBody } from './stream.ts'

/** Boot files differ from machine to machine under one URL, so no cache on the way may keep them. */
const COMMON_HEADERS = { 'Cache-Control': 'no-store', 'X-Content-Type-Options': 'nosniff' }

/** A short answer, by default the name of the status. */
export function sendText(
  response: ServerResponse,
  status: number,
  text: string | Buffer = `${STATUS_CODES[status]}\n`,
  headers: OutgoingHttpHeaders = {},
): void {
  response.writeHead(status, {
    ...COMMON_HEADERS,
    'Content-Type': 'text/plain; charset=utf-8',
    'Content-Length': Buffer.byteLength(text),
    ...headers,
  })
  response.end(text)
}

/** Undefined means the whole content, which RFC 9110 allows in answer to any Range. */
function chooseRange(
  { headers }: IncomingMessage,
  size: number,
  etag: string,
): parseRange.Range | 'unsatisfiable' | undefined {
  if (!headers.range || !/^bytes=/i.test(headers.range) || (headers['if-range'] ?? etag) !== etag) return undefined
  // A suffix longer than the content means all of it, where range-parser would call it unsatisfiable.
  const wanted = headers.range.replace(/(?<=[=,]\s?-)\d+/g, (length) => String(Math.min(Number(length), size)))
  const ranges = parseRange(size, wanted, { combine: true })
  if (ranges === -1) return 'unsatisfiable'
  return ranges === -2 || ranges.length > 1 ? undefined : ranges[0]
}

/** Answers GET or HEAD, with ranges. `version` changes whenever the content does. */
export async function sendContent(
  response: ServerResponse,
  content: Content,
  type: string,
  version: string,
): Promise<Outcome> {
  const etag = `"${version}"`
  const range = chooseRange(response.req, content.size, etag)
  if (range === 'unsatisfiable') {
    sendText(response, 416, undefined, { 'Content-Range': `bytes */${content.size}` })
    return { type: 'probe', bytes: 0, size: content.size }
  }
  const size = range ? range.end - range.start + 1 : content.size
  response.writeHead(range ? 206 : 200, {
    ...COMMON_HEADERS,
    'Content-Type': type,
    'Content-Length': size,
    'Accept-Ranges': 'bytes',
    ETag: etag,
    ...(range && { 'Content-Range': `bytes ${range.start}-${range.end}/${content.size}` }),
  })
  if (response.req.method !== 'HEAD') return streamBody(response, content, range?.start ?? 0, size)
  response.end()
  return { type: 'probe', bytes: 0, size: content.size }
}

/** Answers GET or HEAD, with ranges. */
export function sendBytes(response: ServerResponse, bytes: Buffer, contentType: string): Promise<Outcome> {
  return sendContent(
    response,
    contentOfBytes(bytes),
    contentType,
    createHash('sha256').update(bytes).digest('base64url'),
  )
}

/** Answers GET or HEAD, with ranges. Rejects, having sent nothing, when the file cannot be opened. */
export async function sendFile(response: ServerResponse, path: string, contentType: string): Promise<Outcome> {
  await using content = await openContent(path)
  return await sendContent(response, content, contentType, content.version)
}
