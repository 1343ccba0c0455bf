import { isUtf8 } from 'node:buffer'

const MAX_PATH_BYTES = 1024

/** The DHCP end option, which firmware that reads option 67 up to a NUL takes for part of the name. */
const DHCP_END = 0xff

export type RequestPath = { path: string } | { refusal: string }

/** A client's file name as the resolver wants it: relative, with single forward slashes and no dot segment. */
export function normaliseRequestPath(name: Buffer): RequestPath {
  if (name.length > MAX_PATH_BYTES) return { refusal: `the name is longer than ${MAX_PATH_BYTES} bytes` }
  const bytes = name.subarray(0, name.findLastIndex((byte) => byte !== DHCP_END) + 1)
  if (!isUtf8(bytes)) return { refusal: 'the name is not UTF-8' }
  const text = bytes.toString()
  if (/\p{Cc}/u.test(text)) return { refusal: 'the name holds a control character' }

  const segments: string[] = []
  for (const segment of text.split(/[/\\]/)) {
    if (segment === '' || segment === '.') continue
    if (segment !== '..') segments.push(segment)
    else if (segments.pop() === undefined) return { refusal: 'the name leads outside the image' }
  }
  return { path: segments.join('/') }
}

/** A client's bytes, made safe and short enough for a log line. */
export function quoteForLog(bytes: Buffer): string {
  const escape = (character: string): string => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`
  const shown = bytes.toString('latin1', 0, 120)
  return `"${shown.replace(/[^ -~]/g, escape)}${bytes.length > shown.length ? '...' : ''}"`
}
