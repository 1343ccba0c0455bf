import fc from 'fast-check'
import { lowerConfig, raiseConfig } from '../../../../src/ignition/spec/versions.ts'
import { collect, configs, files, input, SEEDED } from './support.ts'

const lower = (from, version) => collect((diagnose) => lowerConfig(from, version, diagnose))
const setuid = { storage: { files: [{ path: '/a', mode: 0o4755 }], directories: [{ path: '/b', mode: 0o1777 }] } }

test('special mode bits are cleared on the way to 3.6.0, and only then', () => {
  const { config } = input('a', setuid, '3.4.0')
  expect(raiseConfig(config, '3.6.0').storage).toEqual({
    files: [{ path: '/a', mode: 0o755 }],
    directories: [{ path: '/b', mode: 0o777 }],
  })
  expect(raiseConfig(config, '3.5.0').storage.files[0].mode).toBe(0o4755)
  expect(raiseConfig(input('a', setuid).config, '3.6.0').storage.files[0].mode).toBe(0o4755)
})

test('lowering names every field and value that prevents it', () => {
  const body = {
    kernelArguments: { shouldExist: ['quiet'] },
    passwd: { users: [{ name: 'core', shouldExist: false }] },
    ...files({ path: '/a', mode: 0o4755, contents: { source: 'gs://a/b' } }),
  }
  expect(lower(input('a', body), '3.1.0').reports).toEqual([
    'error kernelArguments: kernelArguments needs Ignition spec 3.3.0 or later, not 3.1.0',
    'error passwd.users.0.shouldExist: shouldExist needs Ignition spec 3.2.0 or later, not 3.1.0',
    expect.stringMatching(/^error storage.files.0.mode: .* 3.6.0 or later/),
    'error storage.files.0.contents.source: a gs: URL needs Ignition spec 3.2.0 or later, not 3.1.0',
  ])
})

test('newer fields that say nothing, and mode bits that were ignored already, do not prevent lowering', () => {
  const merge = [{ source: 'data:,', compression: '' }]
  const body = { ignition: { config: { merge } }, kernelArguments: { shouldExist: [] }, ...setuid }
  expect(lower(input('a', body, '3.5.0'), '3.0.0')).toEqual({
    result: { ignition: { version: '3.0.0', config: { merge: [{ source: 'data:,' }] } }, ...setuid },
    reports: [],
  })
})

test("a Tang advertisement survives raising, though Ignition's own step to 3.5.0 loses it", () => {
  const storage = { luks: [{ name: 'a', clevis: { tang: [{ url: 'http://t', advertisement: '{}' }] } }] }
  expect(raiseConfig(input('a', { storage }, '3.4.0').config, '3.6.0').storage).toEqual(storage)
})

test('a later target is reached by raising', () => {
  expect(lower(input('a', {}, '3.0.0'), '3.4.0')).toEqual({ result: { ignition: { version: '3.4.0' } }, reports: [] })
})

test('raising and then lowering gives the config back', () => {
  fc.assert(
    fc.property(configs, (config) => {
      expect(lower(input('a', raiseConfig(config, '3.6.0')), config.ignition.version).result).toEqual(config)
    }),
    SEEDED,
  )
})
