// Reads a printf format. As in Go, a bad one is no error: the complaint goes into the text.
import { decodeRune, encodeRune, firstRunes } from './bytes.ts'
import type { Directive } from './format-scalar.ts'
import { formatValue, PLAIN, typeAndValue } from './format-value.ts'
import { checkTextSize, joinLimited } from './limits.ts'
import { integerOf, type Value } from './values.ts'

const FLAGS = new Map([
  ['-', 'minus'],
  ['+', 'plus'],
  ['#', 'sharp'],
  [' ', 'space'],
  ['0', 'zero'],
] as const) as ReadonlyMap<string, 'minus' | 'plus' | 'sharp' | 'space' | 'zero'>
const MAX_WIDTH = 1_000_000

class Printer {
  private readonly format: string
  private readonly values: Value[]
  private readonly lastBracket: number
  private output = ''
  private offset = 0
  private argument = 0
  private reordered = false
  private badIndex = false

  constructor(format: string, values: Value[]) {
    this.format = format
    this.values = values
    this.lastBracket = format.lastIndexOf(']')
  }

  print(): string {
    for (let percent; (percent = this.format.indexOf('%', this.offset)) >= 0;) {
      this.output += this.format.slice(this.offset, percent)
      this.offset = percent + 1
      const text = this.apply(this.directive())
      this.output += text
      checkTextSize(this.output.length)
    }
    this.output += this.format.slice(this.offset)
    const extra = this.reordered ? [] : this.values.slice(this.argument)
    if (extra.length === 0) return this.output
    return `${this.output}%!(EXTRA ${joinLimited(extra, ', ', (value) => typeAndValue(value, PLAIN))})`
  }

  private accept(character: string): boolean {
    const found = this.format[this.offset] === character
    if (found) this.offset++
    return found
  }

  private number(): number | undefined {
    let number: number | undefined
    while (/\d/.test(this.format.charAt(this.offset))) {
      if ((number ?? 0) > MAX_WIDTH) {
        this.offset = this.format.length
        return undefined
      }
      number = (number ?? 0) * 10 + Number(this.format[this.offset++])
    }
    return number
  }

  /** Reads `[n]`, which picks the next argument, and tells whether there was one. */
  private argumentIndex(): boolean {
    if (!this.accept('[')) return false
    this.reordered = true
    const closed = this.offset <= this.lastBracket && this.offset + 2 <= this.format.length
    const digits = closed ? this.format.slice(this.offset, this.format.indexOf(']', this.offset)) : ''
    if (closed) this.offset += digits.length + 1
    const wellFormed = /^\d+$/.test(digits) && Number(digits.slice(0, -1)) <= MAX_WIDTH
    if (wellFormed && Number(digits) >= 1 && Number(digits) <= this.values.length) this.argument = Number(digits) - 1
    else this.badIndex = true
    return wellFormed
  }

  /** The argument that a `*` stands for. */
  private star(): number | undefined {
    const value = this.argument < this.values.length ? integerOf(this.values[this.argument++]) : undefined
    return value !== undefined && Math.abs(Number(value)) <= MAX_WIDTH ? Number(value) : undefined
  }

  private directive(): Directive {
    const directive: Directive = { verb: '' }
    this.badIndex = false
    for (let flag; (flag = FLAGS.get(this.format.charAt(this.offset))); this.offset++) directive[flag] = true

    let indexed = this.argumentIndex()
    if (this.accept('*')) {
      const width = this.star()
      if (width === undefined) this.output += '%!(BADWIDTH)'
      else directive.width = Math.abs(width)
      directive.minus ||= (width ?? 0) < 0
      indexed = false
    } else {
      directive.width = this.number()
      this.badIndex ||= indexed && directive.width !== undefined
    }

    if (this.offset + 1 < this.format.length && this.accept('.')) {
      this.badIndex ||= indexed
      indexed = this.argumentIndex()
      if (this.accept('*')) {
        const precision = this.star()
        if (precision === undefined || precision < 0) this.output += '%!(BADPREC)'
        else directive.precision = precision
        indexed = false
      } else directive.precision = this.number() ?? 0
    }
    if (!indexed) this.argumentIndex()

    const verb = firstRunes(this.format.slice(this.offset, this.offset + 4), 1)
    this.offset += verb.length
    directive.verb = verb && encodeRune(decodeRune(verb))
    if (verb !== 'v' && verb !== 'w') return directive
    return { ...directive, goSyntax: directive.sharp, fieldNames: directive.plus, sharp: false, plus: false }
  }

  private apply(directive: Directive): string {
    const { verb } = directive
    if (verb === '') return '%!(NOVERB)'
    if (verb === '%') return '%'
    if (this.badIndex) return `%!${verb}(BADINDEX)`
    if (this.argument >= this.values.length) return `%!${verb}(MISSING)`
    return formatValue(this.values[this.argument++], directive)
  }
}

export function sprintf(format: string, values: Value[]): string {
  return new Printer(format, values).print()
}
