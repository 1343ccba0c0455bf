/** A behaviour, a template over the data of template-engine.ts, and what Go writes for it. */
type Case = [title: string, source: string | Buffer, output: string | Buffer]

const raw = String.raw
const bytes = (text: string) => Buffer.from(text, 'latin1')

export const CASES: Case[] = [
  ['an empty file gives nothing', '', ''],
  ['fields and methods chain', '{{.Text}} {{.Disk.Name}} {{(index .Items 1).Name}} {{$.Count}}', 'héllo sda y 3'],
  ['lists and structs print as in Go', '{{.Words}} {{.Items}} {{.None}}', '[a 10.0.0.1 ::1] [{x 1} {y 0}] []'],
  ['maps print in key order', '{{.Labels}} {{.Bare}}', 'map[Zone:z a/b: rack:r1] map[]'],
  ['an action follows a pointer and print does not', '{{.Disk}} {{print .Disk}} {{.Nil}}', '{sda 8} &{sda 8} <nil>'],
  ['a missing key is no error', '{{.Labels.x}}|{{.Labels.x.y}}|{{index .Labels "x"}}|', '<no value>|<no value>||'],
  ['a map has no inherited keys', '{{.Labels.__proto__}}{{.Labels.size}}', '<no value><no value>'],
  ['empty things are false', '{{or .Empty .None .Bare .Nil 0 0.0 0i false nil .Labels.x "end"}}', 'end'],
  ['and gives its last argument when all are true', '{{and .Disk .Words "0" -1}}', '-1'],
  ['and and or stop early', '{{and .Nil .Nil.Name}} {{or 1 .Nil.Name}}', '<nil> 1'],
  ['a pipe supplies the last argument', '{{.Text | printf "%s-%s" "a" | len}}', '8'],
  ['else if takes the first true branch', '{{if 0}}a{{else if 1}}b{{else if 1}}c{{else}}d{{end}}', 'b'],
  [
    'with moves the dot in its own branch only',
    '{{with .Disk}}{{.Size}}{{end}}{{with 0}}{{else}}{{.Count}}{{end}}',
    '83',
  ],
  [':= shadows and = assigns', '{{$x := 1}}{{if 1}}{{$x = 2}}{{$x := 3}}{{$x}}{{end}}{{$x}}', '32'],
  ['range gives index and item', '{{range $i, $v := .Items}}{{$i}}{{$v.Name}}{{.Size}} {{end}}', '0x1 1y0 '],
  ['range walks a map in byte order', '{{range $k, $v := .Labels}}{{$k}}={{$v}};{{end}}', 'Zone=z;a/b=;rack=r1;'],
  ['range over nothing runs else', '{{range .None}}a{{else}}b{{end}}{{range .Labels.x}}{{else}}c{{end}}', 'bc'],
  ['break ends a range', '{{range .Words}}{{.}}{{if 1}}{{break}}{{end}}!{{end}}.', 'a.'],
  ['continue skips an item', '{{range .Items}}{{if .Size}}{{continue}}{{end}}{{.Name}}{{end}}', 'y'],
  ['a template may be defined after its use', '{{template "t" .Disk}}{{define "t"}}{{$.Name}}{{end}}', 'sda'],
  ['a template without an argument sees no value', '{{define "t"}}{{.}}{{end}}{{template "t"}}', '<no value>'],
  ['a block is defined and run', '{{block "b" 1}}<{{.}}>{{end}}{{template "b" 2}}', '<1><2>'],
  ['a blank block can be replaced', '{{block "b" .}} {{end}}{{define "b"}}new{{end}}', 'new'],
  ['comments vanish', 'a {{/* }} \n */}} b {{- /* c */ -}} d', 'a  bd'],
  ['trimming needs its space', 'a \n{{- 3 -}}\t\r\n b {{-3}}', 'a3b -3'],
  ['an action may span lines', '{{print\r\n1\n2}}', '1 2'],
  ['CRLF and a byte order mark pass through', '\ufeffa\r\n{{1}}\r\n', '\ufeffa\r\n1\r\n'],
  ['invalid UTF-8 passes through', bytes('\xff{{`\xfe`}}\xc3'), bytes('\xff\xfe\xc3')],
  ['invalid UTF-8 in double quotes is replaced', bytes('{{"\xff"}}'), '\ufffd'],
  ['a raw string loses carriage returns', '{{`a\r\n\\n}}`}}', 'a\n\\n}}'],
  ['strings have escapes', raw`{{"\t\"\\\x41\101\u00e9\U0001F600"}}`, '\t"\\AAé😀'],
  ['characters are integers', raw`{{'a'}} {{'é'}} {{'\n'}} {{'\''}}`, '97 233 10 39'],
  ['integers come in four bases', '{{0x1F}} {{0o17}} {{017}} {{0b11}} {{1_000}} {{+5}}', '31 15 15 3 1000 5'],
  ['integers have 64 bits', '{{9223372036854775807}}', '9223372036854775807'],
  [
    'floats print in their shortest form',
    '{{1.50}} {{1e3}} {{1e6}} {{.00001}} {{0x1p-2}}',
    '1.5 1000 1e+06 1e-05 0.25',
  ],
  ['complex numbers print in brackets', '{{2i}} {{1-2.5i}}', '(0+2i) (1-2.5i)'],
  ['len, index and slice count bytes', '{{len .Text}} {{index .Text 1}} {{slice .Text 1 3}}', '6 195 é'],
  ['slice cuts lists', '{{slice .Words 1}} {{slice .Words 0 1 2}}', '[10.0.0.1 ::1] [a]'],
  ['eq compares with each of the others', '{{eq 1 2 1}} {{eq .Nil nil}} {{eq .Labels.x "a"}}', 'true true false'],
  ['order is by number or by byte', '{{lt 9 10}} {{lt "9" "10"}} {{le 1 1}} {{gt 1.5 1.0}}', 'true false true true'],
  ['print spaces what is not a string', '{{print 1 2 "a" 3 nil}}|{{println "a" 1}}', '1 2a3 <nil>|a 1\n'],
  ['printf pads', '{{printf "%5s|%-4d|%03d|%.2s|%*d" "é" 1 -5 .Text 3 7}}', '    é|1   |-05|hé|  7'],
  [
    'printf converts',
    '{{printf "%x %#X %o %b %c %U %q %t" "hi" 255 8 5 65 65 "a" true}}',
    '6869 0XFF 10 101 A U+0041 "a" true',
  ],
  ['printf rounds ties to even', '{{printf "%.0f %.1f %.2e %g" 2.5 0.25 1125.0 1e21}}', '2 0.2 1.12e+03 1e+21'],
  [
    'printf names fields and types',
    '{{printf "%+v %T %#[2]v" .Disk .None}}',
    '&{Name:sda Size:8} []string []string(nil)',
  ],
  [
    'printf writes its complaints',
    '{{printf "%d %s" "a"}} {{printf "" 1}}',
    '%!d(string=a) %!s(MISSING) %!(EXTRA int=1)',
  ],
  ['html escapes', '{{html "<a href=\'x\'>&"}}', '&lt;a href=&#39;x&#39;&gt;&amp;'],
  ['js escapes', raw`{{js "'<é\n"}}`, raw`\'\u003C` + 'é' + raw`\u000A`],
  ['urlquery escapes', '{{urlquery "a b&é/~*"}}', 'a+b%26%C3%A9%2F~%2A'],
  ['join joins', '{{join .Words ","}}|{{join .None ","}}|', 'a,10.0.0.1,::1||'],
  ['yamlQuote quotes as Go does', raw`{{yamlQuote "a\"\n\x00\u2028'"}}`, raw`"a\"\n\x00\u2028'"`],
]

/** These need Go 1.23. */
export const RECENT_CASES: Case[] = [
  [
    'range counts to an integer',
    '{{range $i := .Count}}{{$i}}{{.}}{{end}}{{range -1}}{{else}}none{{end}}',
    '001122none',
  ],
  ['else with takes the first true value', '{{with .Nil}}a{{else with .Disk}}{{.Name}}{{else}}c{{end}}', 'sda'],
  ['range assigns to outer variables', '{{$i := 0}}{{$v := 0}}{{range $i, $v = .Words}}{{end}}{{$i}}{{$v}}', '2::1'],
]

export const REFUSED = [
  ['{{', '{{}}', '{{"a}}', '{{/* a', '{{/* a */ }}', '{{ /* a */}}', '{{(1}}', '{{1)}}', '{{$x=1}}', '{{1 | 2}}'],
  ['{{if 1}}', '{{end}}', '{{else}}', '{{if}}{{end}}', '{{if 1}}{{else}}{{else}}{{end}}', '{{break}}'],
  ['{{$x}}', '{{$x = 1}}', '{{if 1}}{{$x := 1}}{{end}}{{$x}}', '{{$a, $b := 1}}', '{{range $a, $b := 2}}{{end}}'],
  ['{{template "t"}}', '{{define "t"}}a{{end}}{{define "t"}}b{{end}}', '{{if 1}}{{define "t"}}{{end}}{{end}}'],
  ['{{08}}', '{{1__0}}', '{{1e999}}', '{{9223372036854775808}}', "{{'ab'}}", '{{"\\q"}}', '{{"\\ud800"}}', '{{nil}}'],
  ['{{.Nope}}', '{{.Nil.Name}}', '{{.Text.Name}}', '{{.Text 1}}', '{{.Labels.a-b}}', '{{range .Text}}{{end}}'],
  ['{{.constructor}}', '{{.__proto__}}', '{{.Words.length}}', '{{.Text.length}}', '{{toString}}', '{{.fields}}'],
  ['{{index .Words 3}}', '{{index .Words "length"}}', '{{slice .Text 2 1}}', '{{len 1}}', '{{call .Text}}'],
  ['{{eq 1 "1"}}', '{{eq 1 1.0}}', '{{eq .Words .Words}}', '{{lt true false}}', '{{not}}', '{{yamlQuote 1}}'],
].flat()
