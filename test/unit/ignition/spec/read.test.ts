import fc from 'fast-check'
import { SPEC_VERSIONS } from '../../../../src/ignition/config.ts'
import { CONFIG } from '../../../../src/ignition/spec/fields.ts'
import { readConfig } from '../../../../src/ignition/spec/read.ts'
import { serializeConfig } from '../../../../src/ignition/spec/serialize.ts'
import { validateConfig } from '../../../../src/ignition/spec/validate.ts'
import { collect, configs, files, input, locateIn, SEEDED } from './support.ts'

const read = (value) => collect((diagnose) => readConfig(value, locateIn('a.ign'), diagnose))
const ignition = { version: '3.2.0' }

test('every wrong type is reported in one run, without its value', () => {
  const { reports } = read({
    ignition,
    passwd: { users: { name: 'core' } },
    ...files({ path: '/a', mode: '0644', overwrite: 1, contents: 'secret' }, { path: '/b', mode: 1.5 }, { mode: 1e30 }),
  })
  expect(reports).toEqual([
    'error passwd.users: expected a list, not an object',
    'error storage.files.0.mode: expected a whole number, not a string',
    'error storage.files.0.overwrite: expected true or false, not a number',
    'error storage.files.0.contents: expected an object, not a string',
    'error storage.files.1.mode: expected a whole number, not a fraction',
    'error storage.files.2.mode: the number is out of range; the limit is 9007199254740991',
  ])
})

test('unknown and too-new keys are dropped with advice', () => {
  const users = [{ name: 'core', ssh_authorized_keys: ['key'], constructor: 1 }]
  expect(read({ ignition, storge: {}, kernelArguments: {}, passwd: { users } })).toEqual({
    result: { ignition, passwd: { users: [{ name: 'core' }] } },
    reports: [
      'warning storge: unknown key "storge" is ignored; did you mean "storage"?',
      'warning kernelArguments: "kernelArguments" is ignored: it needs spec 3.3.0, and this config is 3.2.0',
      expect.stringContaining('did you mean "sshAuthorizedKeys"?'),
      'warning passwd.users.0.constructor: unknown key "constructor" is ignored',
    ],
  })
})

test('keys match in any case, with a warning', () => {
  const { result, reports } = read({ Ignition: { VERSION: '3.2.0' }, ...files({ Path: '/a' }) })
  expect(result).toEqual({ ignition, ...files({ path: '/a' }) })
  expect(reports).toHaveLength(3)
})

test('a null field is absent, and a null entry keeps its place', () => {
  const { result } = read({ ignition, passwd: null, ...files(null, { path: '/a', mode: null }) })
  expect(result).toStrictEqual({ ignition, ...files({ path: '' }, { path: '/a' }) })
})

test.each([
  [{ ignition: { version: '2.2.0' } }, /version "2.2.0" is not supported; convert it/],
  [{ ignitionVersion: 1 }, /spec 1 is not supported; convert it/],
  [{ ignition: { version: '3.7.0-experimental' } }, /is experimental/],
  [{ ignition: { version: '3.4' } }, /unknown .* "3.4"; use one of 3.0.0, /],
  [{ ignition: { version: 3 } }, /must be a string/],
  [{}, /version is missing/],
  [[], /must be an object/],
])('%j is refused', (value, message) => {
  expect(read(value)).toEqual({ result: undefined, reports: [expect.stringMatching(message)] })
})

function damaged(field) {
  const junk = fc.jsonValue({ maxDepth: 1 })
  if (field.type === 'list')
    return fc.oneof(junk, { weight: 8, arbitrary: fc.array(damaged(field.item), { maxLength: 2 }) })
  if (field.type !== 'object') return junk
  const members = Object.entries(field.fields).map(([name, member]) => [name, damaged(member)])
  return fc.oneof(junk, { weight: 8, arbitrary: fc.record(Object.fromEntries(members), { requiredKeys: [] }) })
}

test('any JSON in any field gives a config that can be validated, written and read again', () => {
  fc.assert(
    fc.property(damaged(CONFIG), fc.constantFrom(...SPEC_VERSIONS), (value, version) => {
      read(value)
      const { result } = read(input('', value ?? {}, version).config)
      validateConfig(input('', result, version), () => {})
      expect(read(JSON.parse(serializeConfig(result))).reports).toEqual([])
    }),
    SEEDED,
  )
})

test('a well-typed config is read unchanged', () => {
  fc.assert(
    fc.property(configs, (config) => void expect(read(config)).toEqual({ result: config, reports: [] })),
    SEEDED,
  )
})

test('output has a fixed key order and nothing empty, and keeps false, 0 and ""', () => {
  const config = {
    systemd: { units: [] },
    storage: {
      files: [{ contents: { verification: {}, source: '' }, mode: 0, overwrite: false, user: {}, path: '/a' }],
      disks: [{ partitions: [{ label: 'a', number: 0 }], device: '/d' }],
    },
    ignition,
  }
  const text =
    '{"ignition":{"version":"3.2.0"},"storage":{"disks":[{"device":"/d","partitions":[{"label":"a"}]}],' +
    '"files":[{"path":"/a","overwrite":false,"mode":0,"contents":{"source":""}}]}}'
  expect(serializeConfig(config)).toBe(text)
  expect(serializeConfig(config, { pretty: true })).toBe(JSON.stringify(JSON.parse(text), null, 2))
})
