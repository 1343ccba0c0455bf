// Text made safe for another language. Everything here takes and gives byte strings.
import { decodeRune, encodeRune, fromBytes, hex, isPrintable, isStrayByte, REPLACEMENT, RUNE } from './bytes.ts'
import { TemplateFault } from './fault.ts'

/** The letters of Go's escapes for the bytes 7 to 13. */
export const CONTROL_LETTERS = 'abtnvfr'

const GO_SPECIAL = new RegExp(`(?![ !#-&(-[\\]-~])(?:${RUNE})`, 'g')
const JS_SPECIAL = new RegExp(`(?=[^ -\\x7f]|[\\\\'"<>&=])(?:${RUNE})`, 'g')
const HTML_ENTITIES = new Map([
  ['"', '&#34;'],
  ["'", '&#39;'],
  ['&', '&amp;'],
  ['<', '&lt;'],
  ['>', '&gt;'],
])

/** A Go string or character literal. */
export function goQuote(bytes: string, mark = '"', asciiOnly = false): string {
  const body = bytes.replace(GO_SPECIAL, (rune) => {
    if (rune === mark || rune === '\\') return `\\${rune}`
    if (isStrayByte(rune)) return `\\x${hex(rune.charCodeAt(0), 2)}`
    const code = decodeRune(rune)
    if (isPrintable(code) && (!asciiOnly || code < 0x80)) return rune
    if (code >= 7 && code <= 13) return `\\${CONTROL_LETTERS[code - 7]}`
    if (code < 0x80) return `\\x${hex(code, 2)}`
    return code < 0x10000 ? `\\u${hex(code, 4)}` : `\\U${hex(code, 8)}`
  })
  return mark + body + mark
}

/** A piece of a template, or a value, fit for an error message: short, and on one line. */
export function excerpt(bytes: string): string {
  return fromBytes(goQuote(bytes.length > 60 ? `${bytes.slice(0, 60)}...` : bytes))
}

export function escapeHtml(bytes: string): string {
  return bytes
    .replace(/["'&<>]/g, (character) => HTML_ENTITIES.get(character) ?? character)
    .replaceAll('\0', encodeRune(REPLACEMENT))
}

export function escapeJs(bytes: string): string {
  return bytes.replace(JS_SPECIAL, (rune) => {
    if (`\\'"`.includes(rune)) return `\\${rune}`
    const code = decodeRune(rune)
    return code >= 0x80 && isPrintable(code) ? rune : `\\u${hex(code, 4).toUpperCase()}`
  })
}

export function escapeUrlQuery(bytes: string): string {
  return bytes.replace(/[^\w.~-]/g, (byte) => (byte === ' ' ? '+' : `%${hex(byte.charCodeAt(0), 2).toUpperCase()}`))
}

/** One word for a POSIX shell or for GRUB, whatever it holds. */
export function shellQuote(bytes: string): string {
  if (bytes.includes('\0')) throw new TemplateFault('a shell word cannot hold a NUL byte')
  return `'${bytes.replaceAll("'", "'\\''")}'`
}
