import { holdsOnlyMachineConfigs } from '../../../src/ignition/documents.ts'
import { renderSources } from '../../../src/ignition/render.ts'
import { formatDiagnostic } from '../../../src/ignition/diagnostics.ts'

const sources = (texts) => texts.map((text, index) => ({ name: `in${index + 1}`, text }))
const render = (...texts) => renderSources(sources(texts))
const warningsOf = (...texts) => render(...texts).warnings.map(formatDiagnostic)
const butane = (body = '') => `variant: fcos\nversion: 1.5.0\n${body}\n`
const ignition = (body, version = '3.2.0') => JSON.stringify({ ignition: { version }, ...body }, null, 1)
const user = (name) => `passwd: {users: [{name: ${name}}]}`
const users = ({ config }) => config.passwd.users.map(({ name }) => name)
const config = (body) => `config: {ignition: {version: 3.2.0}, ${body}}`

function machineConfig(name, spec, role = 'worker') {
  const metadata = `{name: ${name}, labels: {machineconfiguration.openshift.io/role: ${role}}}`
  const header = 'apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig'
  return `${header}\nmetadata: ${metadata}\nspec: {${spec}}\n`
}
const named = (name, role?) => machineConfig(name, config(user(`u${name}`)), role)

describe('inputs', () => {
  test('every Butane document of a file is rendered, in block, flow or JSON style', () => {
    const flow = `{variant: fcos, version: 1.5.0, ${user('c')}}`
    const json = '{"variant": "fcos", "version": "1.5.0", "passwd": {"users": [{"name": "d"}]}}'
    expect(users(render(`${butane(user('a'))}---\n${butane(user('b'))}`, flow, json))).toEqual(['a', 'b', 'c', 'd'])
  })

  test('a ready-made input merges in its place and is validated', () => {
    const made = (body) => ({
      name: 'machine',
      config: { ignition: { version: '3.0.0' }, ...body },
      locate: (path) => ({ position: 'machine', path: path.join('.') }),
    })
    const items = [made({ passwd: { users: [{ name: 'a' }] } }), ...sources([butane(user('b'))])]
    expect(users(renderSources(items))).toEqual(['a', 'b'])
    expect(() => renderSources([made({ storage: { files: [{ path: 'x' }] } })])).toThrow(
      'machine: storage.files.0.path',
    )
  })

  test.each([
    ['#cloud-config\nhostname: a\n', 'in1:1:1: this is a cloud-config'],
    ['write_files: []\n', 'in1:1:1: this is a cloud-config'],
    ['#!/bin/sh\necho a: b: c\n', 'in1:1:1: this is a script'],
    ['storage: {files: [{path: /a, filesystem: root}]}', 'this is a Container Linux Config'],
    ['apiVersion: v1\nkind: KubeletConfig\n', 'in1:2:1: kind: the kind "KubeletConfig" is not rendered'],
    ['kind: List\nitems: [{kind: Secret}]\n', 'items[0].kind: the kind "Secret" is not rendered'],
    ['ignition: {version: 3.2.0}', 'an Ignition config must be JSON'],
    ['```yaml\nvariant: fcos\n```', 'this is a Markdown code block'],
    ['// note\n{"ignition": {}}', 'JSON has no comments'],
    ['hello', 'expected Butane, a MachineConfig or Ignition JSON'],
    ['[]', 'expected Butane, a MachineConfig or Ignition JSON'],
    [ignition({}, '2.3.0'), 'convert it to spec 3'],
    [machineConfig('a', 'config: {ignition: {version: 1.0.0}}'), 'convert it to spec 3'],
  ])('%j is refused with advice', (text, advice) => {
    expect(() => render(text)).toThrow(advice)
  })

  test('a first line that is only a comment does not hide a real config', () => {
    expect(users(render(`#!/usr/bin/env butane\n${butane(user('a'))}`))).toEqual(['a'])
  })

  test('no document at all gives an empty config and a warning', () => {
    expect(render('# none\n').config).toEqual({ ignition: { version: '3.0.0' } })
    expect(warningsOf('# none')).toEqual(['in1: no input holds a config, so the result is empty'])
  })

  test('a blank file among others is named, and one with only a comment is not', () => {
    expect(warningsOf(butane(), '\n', '# none')).toEqual(['in2: is empty'])
  })

  const bomb = Array.from({ length: 12 }, (_, n) => `k${n + 1}: &k${n + 1} [${`*k${n},`.repeat(9)}]`).join('\n')
  test.each([
    ['an alias bomb in Butane', butane(`k0: &k0 x\n${bomb}`), 'aliases expand'],
    ['an alias bomb in a MachineConfig', `kind: MachineConfig\nk0: &k0 []\n${bomb}`, 'aliases expand'],
    ['deep YAML', butane(`a: ${'['.repeat(1e6)}`), 'nested deeper than 64'],
    ['deep JSON', `{"a": ${'['.repeat(1e6)}${']'.repeat(1e6)}}`, 'nested deeper than 64'],
  ])('%s is refused', (_, text, cause) => {
    expect(() => render(text)).toThrow(cause)
  })
})

describe('diagnostics', () => {
  test('one error lists the faults of all inputs in reading order, with the warnings', () => {
    const texts = [
      butane('storage:\n  files:\n    - path: etc/a\n      mdoe: 0644'),
      ignition({ passwd: { users: [{ name: 'a', uid: 'x' }] } }),
      machineConfig('a', config('storage: {links: [{path: b, target: /c}]}')),
      'a: [',
    ]
    const lines = [
      'nothing was rendered, because of 4 errors:',
      'in1:5:7: storage.files\\[0\\].path: ',
      'warning: in1:6:7: .*did you mean "mode"',
      'in2:9:5: passwd.users\\[0\\].uid: ',
      'in3:4:\\d+: spec.config.storage.links\\[0\\].path: ',
      'in4:1:\\d+: ',
    ]
    expect(() => render(...texts)).toThrow(new RegExp(`^${lines.join('.*\n  ')}.*$`))
  })

  test('inputs that are valid alone are judged again together', () => {
    const unit = butane('systemd: {units: [{name: a.service, contents: "[Unit]"}]}')
    const file = butane('storage: {files: [{path: /etc/systemd/system/a.service}]}')
    expect(() => render(unit, file)).toThrow(/in2:3:20: storage.files\[0\].path: after merging, /)
  })

  test('a warning is given once, and fails a strict render', () => {
    const text = butane('systemd: {units: [{name: a.service, enabled: true, contents: "[Unit]"}]}')
    expect(warningsOf(text, butane())).toHaveLength(1)
    expect(() => renderSources(sources([text]), { strict: true })).toThrow('because of 1 warning in strict mode')
  })

  test('long lists are cut short, with a count', () => {
    const files = (entry) => ignition({ storage: { files: Array.from({ length: 150 }, (_, n) => entry(n)) } })
    expect(() => render(files((n) => ({ path: `f${n}` })))).toThrow(/150 errors:(\n.*){100}\n {2}and 50 more$/)
    expect(warningsOf(files((n) => ({ path: `/f${n}`, x: 1 }))).slice(100)).toEqual(['and 50 more'])
  })

  test('an older spec is reached, or the field that prevents it is named', () => {
    const lower = (text) => renderSources(sources([text]), { specVersion: '3.2.0' })
    expect(lower(butane(user('a'))).config.ignition.version).toBe('3.2.0')
    expect(() => lower(machineConfig('a', 'kernelArguments: [quiet]'))).toThrow(/spec.kernelArguments: .*3\.3\.0/)
  })
})

describe('MachineConfigs', () => {
  test('form one set where the first stands: workers first, then by the bytes of their names', () => {
    const first = `${named('99-a')}---\n${named('00-a', 'gpu')}`
    const result = render(butane(user('before')), first, butane(user('after')), named('100-a'), named('99-B'))
    expect(users(result)).toEqual(['before', 'u100-a', 'u99-B', 'u99-a', 'u00-a', 'after'])
  })

  test('are read from a JSON list, and keep their names in the explanation', () => {
    const spec = (shell) => ({ config: JSON.parse(ignition({ passwd: { users: [{ name: 'core', shell }] } })) })
    const items = ['b', 'a'].map((name) => ({ metadata: { name }, spec: spec(`/bin/${name}`) }))
    const [{ contributions }] = render(JSON.stringify({ kind: 'MachineConfigList', items })).provenance()
    expect(contributions).toMatchObject([
      { input: 'a in in1', action: 'supplied' },
      { input: 'b in in1', overrode: ['shell'] },
    ])
  })

  test.each(['0644', '0o644', '420', '0x1A4', '+4_20', '420.0', '!!int "0644"'])('read the mode %s as 420', (mode) => {
    const text = machineConfig('a', config(`storage: {files: [{path: /a, mode: ${mode}, overwrite: off}]}`))
    expect(render(text).config.storage.files).toEqual([{ path: '/a', mode: 420, overwrite: false }])
  })

  test.each([
    [config('storage: {files: [{path: /a, mode: "0644"}]}'), 'mode: expected a whole number, not a string'],
    [config(user('no')), 'name: expected a string, not a boolean'],
    ['kernelArguments: [1]', 'spec.kernelArguments[0]: expected a string'],
    ['kernelArguments: quiet', 'spec.kernelArguments: expected a list'],
  ])('refuse %s', (spec, cause) => {
    expect(() => render(machineConfig('a', spec))).toThrow(cause)
  })

  test('need a name and the right apiVersion', () => {
    expect(() => render('apiVersion: v1\nkind: MachineConfig')).toThrow(/apiVersion: must be.*\n.*name: is missing/)
  })

  test('overwrite files that have contents, unless told not to', () => {
    const contents = 'contents: {source: "data:,x"}'
    const files = `[{path: /a, ${contents}}, {path: /b, overwrite: no, ${contents}}, {path: /c}]`
    const { storage } = render(machineConfig('a', config(`storage: {files: ${files}}`))).config
    expect(storage.files.map(({ overwrite }) => overwrite)).toEqual([true, false, undefined])
  })

  test('hand their kernel arguments to Ignition, in order', () => {
    const texts = [machineConfig('b', 'kernelArguments: [y=1, x, z, z]'), machineConfig('a', 'kernelArguments: [x]')]
    const expected = { ignition: { version: '3.3.0' }, kernelArguments: { shouldExist: ['x', 'y=1', 'z'] } }
    expect(render(...texts).config).toEqual(expected)
    expect(warningsOf(...texts)).toEqual([expect.stringContaining('spec.kernelArguments[3]: ')])
  })

  test('name each field that nothing would apply, unless it has its default', () => {
    const set = 'fips: yes, kernelType: realtime, extensions: [usbguard], osImageURL: a, kernel_arguments: [a]'
    const { warnings } = render(machineConfig('a', set))
    const keys = ['fips', 'kernelType', 'extensions', 'osImageURL', 'kernel_arguments']
    expect(warnings.map(({ path }) => path)).toEqual(keys.map((key) => `spec.${key}`))
    expect(warnings[4].message).toContain('did you mean "kernelArguments"?')
    const unset = 'fips: false, kernelType: default, extensions: [], osImageURL: "", config: null'
    expect(warningsOf(machineConfig('a', unset))).toEqual([])
  })

  test('that share a name, or are for master and worker, merge with a warning', () => {
    const texts = [named('a'), machineConfig('a', config(user('again'))), named('b', 'master')]
    expect(users(render(...texts))).toEqual(['ua', 'again', 'ub'])
    expect(warningsOf(...texts)).toEqual([
      expect.stringContaining('in2:3:12: metadata.name: "a" is also the name at in1:3:12'),
      expect.stringContaining('roles master and worker'),
    ])
  })

  test('can be told from other sources', () => {
    const texts = [named('a'), '', `${named('a')}---\n${butane()}`, ignition({}), 'a: [']
    expect(sources(texts).map(holdsOnlyMachineConfigs)).toEqual([true, true, false, false, false])
  })
})
