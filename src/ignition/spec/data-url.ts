const PLAIN_PREFIX = 'data:,'
const BASE64_PREFIX = 'data:;base64,'
const PERCENT = 0x25
const HEX_DIGITS = Buffer.from('0123456789ABCDEF')
const IS_UNRESERVED = Array.from({ length: 256 }, (_, byte) => /[\w.!~*'()-]/.test(String.fromCharCode(byte)))

// Ignition's reader is stricter than a browser's, and these patterns follow it.
const TOKEN = "[!#-'*+.0-9A-Z^-~-]"
const MEDIA_TYPE = `(?:[xX]-|text|image|audio|video|application|message|multipart)${TOKEN}*/${TOKEN}*`
const PARAMETER = `;${TOKEN}+=(?:(?:(?!%)${TOKEN}|%[0-9A-Fa-f]{2})+|"(?:[ !#-[\\]-~]|\\\\["\\\\])*")`
const HEADER = new RegExp(`^data:(?:${MEDIA_TYPE})?(?:${PARAMETER})*(;base64)?,`)
const MAX_HEADER_LENGTH = 4096
const MUST_BE_ESCAPED = /[^!$-;=?-Z_a-z~]/
const BROKEN_ESCAPE = /%(?![0-9a-f]{2})/i

/** A URL that holds these bytes (or this text, as UTF-8), in the shorter of the two encodings. */
export function dataUrl(content: Uint8Array | string): string {
  const bytes = Buffer.from(content)
  let escapedLength = 0
  for (const byte of bytes) escapedLength += IS_UNRESERVED[byte] ? 1 : 3
  const base64Length = Math.ceil(bytes.length / 3) * 4
  if (BASE64_PREFIX.length + base64Length < PLAIN_PREFIX.length + escapedLength) {
    return BASE64_PREFIX + bytes.toString('base64')
  }
  const escaped = Buffer.allocUnsafe(escapedLength)
  let end = 0
  for (const byte of bytes) {
    if (IS_UNRESERVED[byte]) {
      escaped[end++] = byte
    } else {
      escaped[end++] = PERCENT
      escaped[end++] = HEX_DIGITS.readUInt8(byte >> 4)
      escaped[end++] = HEX_DIGITS.readUInt8(byte & 0xf)
    }
  }
  return PLAIN_PREFIX + escaped.toString('latin1')
}

/** Why Ignition could not decode this data URL, if so. Quotes none of the data. */
export function dataUrlFault(url: string): string | undefined {
  const header = HEADER.exec(url.slice(0, MAX_HEADER_LENGTH))
  if (!header) {
    return 'a data URL starts with "data:," or "data:;base64,", with an optional media type after the colon'
  }
  const data = url.slice(header[0].length)
  if (header[1]) {
    const valid = data.length % 4 === 0 && !/[^A-Za-z0-9+/]/.test(data.replace(/==?$/, ''))
    return valid ? undefined : 'the data URL is not valid base64; it needs its = padding, and no spaces or line breaks'
  }
  const unescaped = data.search(MUST_BE_ESCAPED)
  if (unescaped >= 0) return `character ${header[0].length + unescaped + 1} of the data URL must be percent-encoded`
  return BROKEN_ESCAPE.test(data) ? 'the data URL has a % without two hex digits; write a plain % as %25' : undefined
}

/** The bytes of a data URL, still compressed if they were; nothing if Ignition could not decode it. */
export function decodeDataUrl(url: string): Buffer | undefined {
  const header = HEADER.exec(url.slice(0, MAX_HEADER_LENGTH))
  if (!header || dataUrlFault(url)) return undefined
  const data = url.slice(header[0].length)
  if (header[1]) return Buffer.from(data, 'base64')
  const bytes = Buffer.allocUnsafe(data.length)
  let end = 0
  for (let at = 0; at < data.length; at++) {
    const code = data.charCodeAt(at)
    bytes[end++] = code === PERCENT ? parseInt(data.slice(at + 1, at + 3), 16) : code
    if (code === PERCENT) at += 2
  }
  return bytes.subarray(0, end)
}
