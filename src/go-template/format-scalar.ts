// One printf verb applied to a string or a number. Each function gives undefined for a verb that does not fit.
import { countRunes, encodeRune, firstRunes, hex, isPrintable, isStrayByte, splitRunes, toBytes } from './bytes.ts'
import { goQuote } from './escape.ts'
import { floatDigits } from './format-float.ts'

export interface Directive {
  verb: string
  width?: number
  precision?: number
  minus?: boolean
  plus?: boolean
  sharp?: boolean
  space?: boolean
  zero?: boolean
  /** `%#v`; `sharp` is then unset. */
  goSyntax?: boolean
  /** `%+v`; `plus` is then unset. */
  fieldNames?: boolean
}

const BASES = new Map(Object.entries({ v: 10, d: 10, b: 2, o: 8, O: 8, x: 16, X: 16 }))
const BYTE_ORDER_MARK = toBytes('\ufeff')

export function pad(text: string, { width, minus, zero }: Directive): string {
  if (!width) return text
  const missing = Math.max(width - countRunes(text), 0)
  return minus ? text + ' '.repeat(missing) : (zero ? '0' : ' ').repeat(missing) + text
}

function padWithSpaces(text: string, directive: Directive): string {
  return pad(text, { ...directive, zero: false })
}

function signOf(negative: boolean, { plus, space }: Directive): string {
  if (negative) return '-'
  if (plus) return '+'
  return space ? ' ' : ''
}

/** How many digits fill the width, under the 0 flag. */
function zeroFill(sign: string, { zero, minus, width = 0 }: Directive): number {
  return zero && !minus ? width - sign.length : 0
}

function fitsBackquotes(text: string): boolean {
  const needsEscape = (rune: string): boolean =>
    (rune < ' ' && rune !== '\t') || rune === '`' || rune === '\x7f' || rune === BYTE_ORDER_MARK || isStrayByte(rune)
  return !splitRunes(text).some(needsEscape)
}

function hexBytes(text: string, { verb, precision, sharp, space }: Directive): string {
  const digits = Buffer.from(text.slice(0, precision), 'latin1').toString('hex')
  const prefix = sharp && digits !== '' ? '0x' : ''
  const result = prefix + (space ? digits.replace(/..(?!$)/g, `$& ${prefix}`) : digits)
  return verb === 'X' ? result.toUpperCase() : result
}

export function formatString(whole: string, directive: Directive): string | undefined {
  const { verb, precision, goSyntax, sharp, plus } = directive
  if (verb === 'x' || verb === 'X') return pad(hexBytes(whole, directive), directive)
  if (!'vsq'.includes(verb)) return undefined
  const text = precision === undefined ? whole : firstRunes(whole, precision)
  if (verb !== 'q' && !goSyntax) return pad(text, directive)
  return pad(sharp && fitsBackquotes(text) ? `\`${text}\`` : goQuote(text, '"', plus), directive)
}

function formatCodePoint(value: bigint, directive: Directive): string {
  const { verb, precision = 0, plus, sharp } = directive
  const character = encodeRune(Number(value))
  if (verb === 'c') return pad(character, directive)
  if (verb === 'q') return pad(goQuote(character, "'", plus), directive)
  const digits = hex(BigInt.asUintN(64, value), Math.max(precision, 4)).toUpperCase()
  return padWithSpaces(`U+${digits}${sharp && isPrintable(Number(value)) ? ` '${character}'` : ''}`, directive)
}

export function formatInteger(value: bigint, directive: Directive): string | undefined {
  const { verb, precision, sharp } = directive
  if ('cqU'.includes(verb)) return formatCodePoint(value, directive)
  const base = BASES.get(verb)
  if (base === undefined) return undefined
  if (precision === 0 && value === 0n) return padWithSpaces('', directive)
  const sign = signOf(value < 0n, directive)
  let digits = (value < 0n ? -value : value).toString(base).padStart(precision ?? zeroFill(sign, directive), '0')
  if (sharp && base === 2) digits = `0b${digits}`
  if (sharp && base === 8 && !digits.startsWith('0')) digits = `0${digits}`
  if (sharp && base === 16) digits = `0x${digits}`
  if (verb === 'O') digits = `0o${digits}`
  return padWithSpaces(sign + (verb === 'X' ? digits.toUpperCase() : digits), directive)
}

export function formatFloat(value: number, directive: Directive): string | undefined {
  const { verb, precision, sharp = false } = directive
  if (!'vbeEfFgGxX'.includes(verb)) return undefined
  const sign = signOf(value < 0 || Object.is(value, -0), directive)
  const digits = floatDigits(Math.abs(value), verb, precision, sharp)
  return padWithSpaces(sign + digits.padStart(zeroFill(sign, directive), '0'), directive)
}
