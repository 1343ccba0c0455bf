// Go's strings are bytes. The engine keeps them as JavaScript strings of one character per byte, so that length,
// slicing, ordering and invalid UTF-8 all come out as in Go.

export const REPLACEMENT = 0xfffd
const MAX_RUNE = 0x10ffff

const TAIL = '[\\x80-\\xbf]'
/** Source of a pattern for one well-formed UTF-8 sequence, or else one byte. */
export const RUNE = [
  `[\\xc2-\\xdf]${TAIL}`,
  `\\xe0[\\xa0-\\xbf]${TAIL}`,
  `\\xed[\\x80-\\x9f]${TAIL}`,
  `[\\xe1-\\xec\\xee\\xef]${TAIL}{2}`,
  `\\xf0[\\x90-\\xbf]${TAIL}{2}`,
  `[\\xf1-\\xf3]${TAIL}{3}`,
  `\\xf4[\\x80-\\x8f]${TAIL}{2}`,
  '[^]',
].join('|')
const EACH_RUNE = new RegExp(RUNE, 'g')
const BEYOND_ASCII = /[\u0080-\uffff]/

export function toBytes(text: string): string {
  return BEYOND_ASCII.test(text) ? Buffer.from(text).toString('latin1') : text
}

export function fromBytes(bytes: string): string {
  return BEYOND_ASCII.test(bytes) ? Buffer.from(bytes, 'latin1').toString() : bytes
}

export function splitRunes(bytes: string): string[] {
  return bytes.match(EACH_RUNE) ?? []
}

export function countRunes(bytes: string): number {
  return BEYOND_ASCII.test(bytes) ? splitRunes(bytes).length : bytes.length
}

export function firstRunes(bytes: string, count: number): string {
  return splitRunes(bytes.slice(0, count * 4))
    .slice(0, count)
    .join('')
}

export function isStrayByte(rune: string): boolean {
  return rune.length === 1 && rune >= '\x80'
}

/** A stray byte gives REPLACEMENT. */
export function decodeRune(rune: string): number {
  return fromBytes(rune).codePointAt(0) ?? 0
}

export function isValidRune(code: number): boolean {
  return code >= 0 && code <= MAX_RUNE && (code < 0xd800 || code > 0xdfff)
}

export function encodeRune(code: number): string {
  return toBytes(String.fromCodePoint(isValidRune(code) ? code : REPLACEMENT))
}

export function isPrintable(code: number): boolean {
  return isValidRune(code) && /[\p{L}\p{M}\p{N}\p{P}\p{S} ]/u.test(String.fromCodePoint(code))
}

export function hex(value: number | bigint, digits: number): string {
  return value.toString(16).padStart(digits, '0')
}
