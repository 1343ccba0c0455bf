import fc from 'fast-check'
import { renderSources } from '../../../src/ignition/render.ts'
import { fillTemplate, parseVars, templateDataOfVars } from '../../../src/ignition/template.ts'
import { contentsOf } from './butane/support.ts'

const HEAD = 'variant: fcos\nversion: 1.5.0\n'
const render = (text, vars) => renderSources([fillTemplate({ name: 'a.bu', text }, templateDataOfVars(vars))]).config

test('a value stays inside its scalar, in every style, whatever it holds', () => {
  const text = `${HEAD}passwd:
  users:
    - name: core # {{ .Vars.v }}
      gecos: {{ .Vars.v }}
      shell: 'a{{ .vars.v }}'
      password_hash: |
        {{ .Vars.v }}
      groups: ["{{ .Vars.v }}
        b", c]
`
  const awkward = fc.constantFrom(...'\n\r "\'#:,[]{}&*!|\\é'.split(''), '\n---\n', 'null', '12', 'zqvalue0qz', '{{.}}')
  const property = fc.property(fc.string({ unit: awkward, maxLength: 6 }), (v) => {
    expect(render(text, { v }).passwd).toEqual({
      users: [{ name: 'core', gecos: v, shell: `a${v}`, passwordHash: `${v}\n`, groups: [`${v} b`, 'c'] }],
    })
  })
  fc.assert(property, { seed: 1, numRuns: 100 })
})

test('an unquoted value may be a number, a mode or a boolean', () => {
  const text = `${HEAD}storage: {directories: [{path: /a, mode: {{ .Vars.m }}, overwrite: {{ .Vars.o }} }]}`
  expect(render(text, { m: '0750', o: 'true' }).storage.directories).toEqual([
    { path: '/a', mode: 0o750, overwrite: true },
  ])
})

test('Ignition JSON is a template too', () => {
  const text =
    '{"ignition": {"version": "3.2.0"}, "passwd": {"users": [{"name": "{{ .Vars.n }}", "uid": {{ .Vars.u }}}]}}'
  expect(render(text, { n: 'a", "x": "', u: '7' }).passwd.users).toEqual([{ name: 'a", "x": "', uid: 7 }])
})

test('a last block without a final newline gains none', () => {
  const text = `${HEAD}storage:\n files:\n - path: /a\n   contents:\n    inline: |\n     {{ .Vars.host }}`
  expect(contentsOf(render(text, { host: 'web1' }).storage.files[0].contents).toString()).toBe('web1')
})

test.each([
  ['passwd: {users: [{name: {{ .Vars.missing }} }]}', 'a.bu:3:33: .Vars.missing has no value'],
  ['{{ .Vars.v }}: {}', 'a.bu:3: a value cannot be a key'],
  ['passwd: {{ .Vars.v }}', 'passwd: must be a mapping of fields, but is text'],
  ['x: |\n  {{ .Vars.v }}\n  b\nstorage: 1', 'a.bu:6:1: storage: must be a mapping'],
  ['{{ if }}', 'a.bu:3:'],
])('%j is refused', (body, message) => {
  expect(() => render(HEAD + body, { v: '{users: []}' })).toThrow(message)
})

test('a value may be empty or hold "=", and the last one wins', () => {
  expect(parseVars(['a=1', 'b=', 'a=x=y'])).toEqual({ a: 'x=y', b: '' })
})

test.each([
  [['a=1', 'hunter2'], '--var number 2 is not KEY=VALUE'],
  [['a b=1'], '--var "a b" is not a name of letters'],
  [[`a=${'x'.repeat(4097)}`], '--var "a" is longer than 4096 characters'],
  [Array.from({ length: 257 }, (_, index) => `k${index}=`), '--var has more than 256 entries'],
])('bad vars are refused (%#)', (assignments, message) => {
  expect(() => parseVars(assignments)).toThrow(message)
})
