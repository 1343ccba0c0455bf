// Random templates over the data of template-engine.ts.
import fc from 'fast-check'

type Text = fc.Arbitrary<string>

const oneOf = (words: string) => fc.constantFrom(...words.split(' '))
const several = (part: Text, maxLength: number, separator = '', minLength = 0) =>
  fc.array(part, { minLength, maxLength }).map((parts) => parts.join(separator))
const maybe = (part: Text) => fc.oneof(fc.constant(''), part)
const text = (fixed: TemplateStringsArray, ...parts: Text[]) =>
  fc.tuple(...parts).map((values) => String.raw(fixed, ...values))

const quoted = fc.oneof(
  oneOf('"" "a" "rack" "x" `r\\n` "<é&>\'=" "\\xff\\x00" "\\u2028\\t\\x7f" "😀`" "\\ufeff"'),
  fc.uint8Array({ maxLength: 5 }).map((bytes) => `"${Buffer.from(bytes).toString('hex').replace(/../g, '\\x$&')}"`),
)
const integer = oneOf("0 1 2 3 -1 7 255 'a' 0x1F600 -9223372036854775808")
const float = fc.oneof(
  oneOf('0.0 -0.0 0.5 1.5 2.5 0.125 99.95 1e6 123456.0 1e-5 1e21 5e-324 2i 1.5-3i'),
  fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value.toExponential()),
  fc.integer({ min: -1e7, max: 1e7 }).map((value) => (value / 1000).toExponential()),
)
const collection = oneOf('$.Words $.None $.Labels $.Bare $.Items $.Labels.x')
const value = fc.oneof(
  quoted,
  integer,
  float,
  collection,
  oneOf('true false nil $.Text $.Empty $.Count $.Yes $.Nil $.Disk $.Disk.Name $.Labels.rack'),
  fc.constantFrom('(index $.Text 1)', '(index $.Items 0)', '(slice $.Words 1 2)'),
)

const flags = fc.subarray(['+', '#', ' ', '0']).map((chosen) => chosen.join(''))
const verb = oneOf('v v v s d q x X t b o O c U e E f F g G T z')
const directive = text`%${flags}${maybe(oneOf('- 1 7 12 -9'))}${maybe(oneOf('. .0 .1 .3 .20'))}${verb}`
const looseFormat = several(oneOf('% % % d s v * . [1] [2] [0] [ ] 2 + é'), 7)

export const printfCalls = fc.oneof(
  { weight: 4, arbitrary: text`{{printf "${directive}" ${value}}}` },
  { weight: 1, arbitrary: text`{{printf "${looseFormat}" ${several(oneOf('1 3 "a" nil'), 3, ' ')}}}` },
)

export const numberLiterals = text`{{printf "%T %[1]v" ${several(oneOf('0 1 7 9 0x 0b 0o _ . e E p f i - +'), 6)}}}`

const functionName = oneOf('and or not eq ne lt le gt ge len index slice print println html js urlquery join yamlQuote')

/** Well-formed programs. `recent` adds what needs Go 1.23. */
export function programs(recent: boolean) {
  const elseWith = recent ? maybe(text`{{else with ${value}}}{{.}}`) : fc.constant('')
  const { body } = fc.letrec<Record<string, string>>((tie) => ({
    operand: fc.oneof({ maxDepth: 3 }, value, integer, oneOf('. $a $b'), text`(${tie('pipeline')})`),
    pipeline: fc.oneof(
      tie('operand'),
      text`${oneOf('and or print html')} ${tie('operand')} ${tie('operand')}`,
      text`${functionName} ${several(tie('operand'), 3, ' ', 1)}`,
      text`${tie('operand')} | ${functionName} ${maybe(tie('operand'))}`,
    ),
    otherwise: maybe(text`{{else}}${tie('body')}`),
    jump: maybe(text`{{if ${tie('operand')}}}{{${oneOf('break continue')}}}{{end}}`),
    statement: fc.oneof(
      { maxDepth: 2 },
      fc.constantFrom('x', ' \n', '{{- /* c */ -}}', '{{$a}}', '{{.}}', '{{template "t" $b}}'),
      text`{{${fc.constantFrom('', '- ', '$a := ', '$b = ')}${tie('pipeline')}${fc.constantFrom('', ' -')}}}`,
      text`{{if ${tie('pipeline')}}}${tie('body')}{{else if $a := ${value}}}${tie('body')}${tie('otherwise')}{{end}}`,
      text`{{with ${tie('pipeline')}}}${tie('body')}${elseWith}${tie('otherwise')}{{end}}`,
      text`{{range ${fc.constantFrom('', '$a := ', '$a, $b := ', ...(recent ? ['$a = ', '$a, $b = '] : []))}${
        recent ? fc.oneof(collection, oneOf('0 2 -1')) : collection
      }}}${tie('body')}${tie('jump')}.${tie('otherwise')}{{end}}`,
    ),
    body: several(tie('statement'), 3),
  }))
  return text`{{define "t"}}<{{.}}>{{end}}{{$a := 1}}{{$b := "b"}}${body!}{{$a}}{{$b}}`
}

const fragment = fc.constantFrom(
  ...'{{ }} {{- -}} ( ) | , := = . $ $a .Text .Disk .Name "a" 1 - /* */ " ` \' \\ é print not nil'.split(' '),
  ...' , , , ,\n,if ,with ,else,end,}}{{end,}}{{else,template ,block ,define '.split(','),
)

/** Mostly malformed. */
export const fragments = text`a {{${several(fragment, 6)}}} b`
