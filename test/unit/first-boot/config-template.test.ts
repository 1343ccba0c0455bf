import fc from 'fast-check'
import { parse } from 'yaml'
import { renderConfig } from '../../../src/first-boot/config-template.ts'
import { run } from '../../support/cli.ts'
import { machineWith } from '../../support/first-boot.ts'

function render(text: string, value: string) {
  const machine = machineWith([])
  machine.spec.vars = { v: value }
  return renderConfig(machine, { name: 'c', text }).text
}

test('no value changes the structure of a YAML config, wherever it stands', () => {
  const text = `#cloud-config
plain: x{{ .Vars.v }}
single: 'x{{ .Vars.v }}'
flow: ["x{{ .Vars.v }}", last]
block: |
  x{{ .Vars.v }}
end: true
`
  const piece = fc.constantFrom('\n', 'runcmd: [a]', '"', "'", ' #', ': ', ']', ',', '\\', '{{ .Name }}', 'é', '\u2028')
  const value = fc.array(piece, { minLength: 1 }).map((all) => all.join(''))
  const holds = (v: string) => {
    const wanted = { plain: `x${v}`, single: `x${v}`, flow: [`x${v}`, 'last'], block: `x${v}\n`, end: true }
    expect(parse(render(text, v), { version: '1.1' })).toEqual(wanted)
  }
  fc.assert(fc.property(value, holds), { seed: 18 })
})

test.each([
  ['9000', 9000],
  ['true', true],
  ['no', 'no'],
  ['12:34:56', '12:34:56'],
])('the value %s alone and unquoted is read as %j', (value, wanted) => {
  expect(parse(render('#cloud-config\na: {{ .Vars.v }}\n', value), { version: '1.1' })).toEqual({ a: wanted })
})

test('a script takes a value that a shell would act on only through shellQuote', async () => {
  const value = `it's $(echo no); "x"`
  expect(() => render('#!/bin/sh\necho {{ .Vars.v }}\n', value)).toThrow('a shell would act on')
  const { stdout } = await run('sh', ['-c', render('#!/bin/sh\nprintf %s {{ .Vars.v | shellQuote }}\n', value)])
  expect(stdout).toBe(value)
})

test('a var that the machine lacks is an error', () => {
  expect(() => render('#cloud-config\na: {{ .Vars.typo }}\n', 'x')).toThrow(/typo/)
})

test('Jinja is left to cloud-init', () => {
  const text = '## template: jinja\n#cloud-config\nhostname: {{ v1.local_hostname }}\n'
  expect(render(text, 'x')).toBe(text)
})
