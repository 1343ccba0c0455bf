// The digits of a float as Go writes them. toFixed will not do: it rounds ties up, and stops at 1e21.

/** The number 0.digits × 10^point. Zero has no digits. */
interface Decimal {
  digits: string
  point: number
}

function decimal(digits: string, point: number): Decimal {
  let end = digits.length
  while (digits[end - 1] === '0') end--
  return { digits: digits.slice(0, end), point: end === 0 ? 0 : point }
}

/** The number is mantissa × 2^exponent. */
function decompose(magnitude: number): { mantissa: bigint; exponent: number } {
  const bits = new BigUint64Array(Float64Array.of(magnitude).buffer)[0] ?? 0n
  const biased = Number(bits >> 52n)
  return { mantissa: BigInt.asUintN(52, bits) | (biased > 0 ? 1n << 52n : 0n), exponent: Math.max(biased, 1) - 1075 }
}

function exact(magnitude: number): Decimal {
  const { mantissa, exponent } = decompose(magnitude)
  const digits = String(mantissa * (exponent < 0 ? 5n : 2n) ** BigInt(Math.abs(exponent)))
  return decimal(digits, digits.length + Math.min(exponent, 0))
}

function shortest(magnitude: number): Decimal {
  const [digits = '', exponent] = magnitude.toExponential().split('e')
  return decimal(digits.replace('.', ''), Number(exponent) + 1)
}

function divideToEven(dividend: bigint, divisor: bigint): bigint {
  const quotient = dividend / divisor
  const twiceRest = (dividend % divisor) * 2n
  return twiceRest > divisor || (twiceRest === divisor && quotient % 2n === 1n) ? quotient + 1n : quotient
}

function round({ digits, point }: Decimal, keep: number): Decimal {
  if (keep >= digits.length) return { digits, point }
  const rounded = String(divideToEven(BigInt(digits), 10n ** BigInt(digits.length - keep)))
  return decimal(rounded, point + rounded.length - keep)
}

function withPoint(whole: string, fraction: string, places: number): string {
  return places > 0 ? `${whole}.${fraction.padEnd(places, '0')}` : whole
}

function signed(exponent: number, digits: number): string {
  return (exponent < 0 ? '-' : '+') + String(Math.abs(exponent)).padStart(digits, '0')
}

function scientific({ digits, point }: Decimal, places: number): string {
  return `${withPoint(digits[0] ?? '0', digits.slice(1), places)}e${signed(digits ? point - 1 : 0, 2)}`
}

function positional({ digits, point }: Decimal, places: number): string {
  if (point <= 0) return withPoint('0', '0'.repeat(-point) + digits, places)
  return withPoint(digits.slice(0, point).padEnd(point, '0'), digits.slice(point), places)
}

function general(magnitude: number, precision: number | undefined): string {
  const wanted = Math.max(precision ?? 6, 1)
  const number = precision === undefined ? shortest(magnitude) : round(exact(magnitude), wanted)
  const { digits, point } = number
  if (point - 1 < -4 || point - 1 >= wanted) return scientific(number, digits.length - 1)
  return positional(number, digits.length - point)
}

function hexadecimal(magnitude: number, precision: number | undefined): string {
  let { mantissa, exponent } = decompose(magnitude)
  if (mantissa === 0n) return `${withPoint('0x0', '', precision ?? 0)}p+00`
  const shift = 53 - mantissa.toString(2).length
  const places = Math.min(precision ?? 13, 13)
  mantissa = divideToEven(mantissa << BigInt(shift), 16n ** BigInt(13 - places))
  exponent += 52 - shift
  const digits = mantissa.toString(16)
  if (digits.startsWith('2')) exponent++
  const fraction = digits.slice(1).replace(/0+$/, '')
  return `${withPoint('0x1', fraction, precision ?? fraction.length)}p${signed(exponent, 2)}`
}

function plainDigits(magnitude: number, form: string, precision: number | undefined): string {
  const places = precision ?? 6
  switch (form) {
    case 'e':
      return scientific(round(exact(magnitude), places + 1), places)
    case 'f': {
      const number = exact(magnitude)
      return positional(round(number, number.point + places), places)
    }
    case 'x':
      return hexadecimal(magnitude, precision)
    case 'b': {
      const { mantissa, exponent } = decompose(magnitude)
      return `${mantissa}p${signed(exponent, 1)}`
    }
    default:
      return general(magnitude, precision)
  }
}

/** Without sign or padding. `sharp` keeps the point, and for some verbs the trailing zeros. */
export function floatDigits(magnitude: number, verb: string, precision: number | undefined, sharp: boolean): string {
  let text = plainDigits(magnitude, verb.toLowerCase(), precision)
  if (sharp && verb !== 'b') {
    const [head = '', tail = ''] = text.split(/(?=[ep][-+])/)
    const significant = head === '0' ? 1 : head.replace('.', '').replace(/^0+/, '').length
    const zeros = 'vgGx'.includes(verb) ? Math.max((precision ?? 6) - significant, 0) : 0
    text = head + (head.includes('.') ? '' : '.') + '0'.repeat(zeros) + tail
  }
  return 'EGX'.includes(verb) ? text.toUpperCase() : text
}
