// The values of Go's string, character and number literals.
import { decodeRune, encodeRune, isStrayByte, isValidRune, REPLACEMENT, RUNE } from './bytes.ts'
import { CONTROL_LETTERS, excerpt } from './escape.ts'
import { TemplateFault } from './fault.ts'
import type { Token } from './lexer.ts'
import type { Value } from './values.ts'

const CHARACTER = new RegExp(
  String.raw`\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-3][0-7]{2}|[^])|${RUNE}`,
  'g',
)
const INTEGER = /^(?:0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/
const DECIMAL_FLOAT = /^(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?$/
const HEX_FLOAT = /^0x(?=\.?[\da-f])([\da-f]*)(?:\.([\da-f]*))?p([-+]?\d+)$/

/** `isByte` tells "\xe9", which is that byte, from "\u00e9", which is two. */
function readCharacter(written: string, token: Token): { code: number; isByte: boolean } {
  if (!written.startsWith('\\')) return { code: decodeRune(written), isByte: false }
  const letter = written.charAt(1)
  if (written.length > 2) {
    const code = /\d/.test(letter) ? parseInt(written.slice(1), 8) : parseInt(written.slice(2), 16)
    if (isValidRune(code)) return { code, isByte: letter.toLowerCase() !== 'u' }
  } else if (CONTROL_LETTERS.includes(letter)) {
    return { code: 7 + CONTROL_LETTERS.indexOf(letter), isByte: true }
  } else if (letter === '\\' || letter === token.text[0]) {
    return { code: letter.charCodeAt(0), isByte: true }
  }
  throw new TemplateFault(`invalid escape in ${excerpt(token.text)}`, token.offset, 'write a backslash as \\\\')
}

export function stringLiteral(token: Token): string {
  const body = token.text.slice(1, -1)
  if (token.text.startsWith('`')) return body.replaceAll('\r', '')
  return body.replace(CHARACTER, (written) => {
    if (!written.startsWith('\\')) return isStrayByte(written) ? encodeRune(REPLACEMENT) : written
    const { code, isByte } = readCharacter(written, token)
    return isByte ? String.fromCharCode(code) : encodeRune(code)
  })
}

export function characterLiteral(token: Token): bigint {
  const [only, second] = token.text.slice(1, -1).match(CHARACTER) ?? []
  if (only === undefined || second !== undefined) {
    throw new TemplateFault(`${excerpt(token.text)} is not one character`, token.offset, 'strings take double quotes')
  }
  return BigInt(readCharacter(only, token).code)
}

/** Lower case, without sign or underscores; empty if an underscore does not stand between digits. */
function bareDigits(text: string): string {
  const unsigned = text.toLowerCase().replace(/^[-+]/, '')
  const separator = unsigned.startsWith('0x') ? /(?<=[\da-fx])_(?=[\da-f])/g : /(?<=\d|^0[bo])_(?=\d)/g
  const digits = unsigned.replace(separator, '')
  return digits.includes('_') ? '' : digits
}

function parseFloat64(text: string): number | undefined {
  const digits = bareDigits(text)
  let magnitude = DECIMAL_FLOAT.test(digits) ? Number(digits) : NaN
  const [isHex, whole = '', fraction = '', exponent] = HEX_FLOAT.exec(digits) ?? []
  if (isHex) {
    // In two halves, because 2 ** power alone can overflow where the product does not.
    const power = Number(exponent) - 4 * fraction.length
    const half = Math.trunc(power / 2)
    magnitude = Number(`0x${whole}${fraction}`) * 2 ** half * 2 ** (power - half)
  }
  if (!Number.isFinite(magnitude)) return undefined
  return text.startsWith('-') ? -magnitude : magnitude
}

function parseComplex(text: string): Value {
  const split = text.search(/(?<=[^eEpP])[-+]/)
  const real = split < 0 ? 0 : parseFloat64(text.slice(0, split))
  const imaginary = parseFloat64(text.slice(Math.max(split, 0), -1))
  if (real === undefined || imaginary === undefined) return undefined
  return { kind: 'complex', type: 'complex128', real, imaginary }
}

function parseNumber(text: string): Value {
  if (text.endsWith('i')) return parseComplex(text)
  const digits = bareDigits(text)
  if (!INTEGER.test(digits)) return /[.ep]/.test(digits) ? parseFloat64(text) : undefined
  const value = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (text.startsWith('-') ? -1n : 1n)
  const signed = /^[-+]/.test(text)
  if (value !== (signed ? BigInt.asIntN(64, value) : BigInt.asUintN(64, value))) return undefined
  // Go takes the digit e of a signed hexadecimal integer for an exponent, and so makes it a float.
  return signed && digits.includes('e') ? Number(value) : value
}

/** An integer may be too large for an int, which is an error only where it is evaluated. */
export function numberLiteral(token: Token): Value {
  const value = parseNumber(token.text)
  if (value === undefined) throw new TemplateFault(`${excerpt(token.text)} is not a 64-bit number`, token.offset)
  return value
}
