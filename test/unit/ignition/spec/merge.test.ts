import { createHash } from 'node:crypto'
import fc from 'fast-check'
import { mergeInputs } from '../../../../src/ignition/spec/merge.ts'
import { validateConfig } from '../../../../src/ignition/spec/validate.ts'
import { collect, configs, files, input, SEEDED } from './support.ts'

const mergeOf = (...bodies) => mergeInputs(bodies.map((body, index) => input('abcdef'[index], body)))
const merge = (...bodies) => mergeOf(...bodies).merged.config
const contentsAfter = (...resources) =>
  merge(...resources.map((contents) => files({ path: '/a', contents }))).storage.files[0].contents
const link = { storage: { links: [{ path: '/a', target: '/t' }] } }

test('no inputs give an empty 3.0.0 config', () => {
  const { merged, provenance } = mergeInputs([])
  expect(merged.config).toEqual({ ignition: { version: '3.0.0' } })
  expect(provenance()).toEqual([])
})

test('the result has the highest version, to which each input is raised first', () => {
  const inputs = [
    input('a', files({ path: '/a', mode: 0o4755 })),
    input('b', files({ path: '/b', mode: 0o4755 }), '3.1.0'),
  ]
  expect(mergeInputs(inputs).merged.config).toEqual({
    ignition: { version: '3.6.0' },
    ...files({ path: '/a', mode: 0o4755 }, { path: '/b', mode: 0o755 }),
  })
})

test('later fields win, even false and 0, and an entry keeps its first position', () => {
  const config = merge(
    files({ path: '/a', mode: 0o644, overwrite: true, user: { id: 1 } }, { path: '/b' }),
    files({ path: '/c' }, { path: '/a', mode: 0, overwrite: false }),
  )
  expect(config.storage.files).toEqual([
    { path: '/a', mode: 0, overwrite: false, user: { id: 1 } },
    { path: '/b' },
    { path: '/c' },
  ])
})

test('options are concatenated, open options are a set, and partitions go by number or else label', () => {
  const body = (partitions) => ({
    storage: { luks: [{ name: 'a', options: ['x'], openOptions: ['x'] }], disks: [{ device: '/d', partitions }] },
  })
  const { storage } = merge(
    body([{ number: 1, label: 'a' }, { label: 'b' }]),
    body([{ label: 'a' }, { number: 1, label: 'c' }, { number: 0, label: 'b', sizeMiB: 5 }]),
  )
  expect(storage.luks).toEqual([{ name: 'a', options: ['x', 'x'], openOptions: ['x'] }])
  expect(storage.disks[0].partitions).toEqual([
    { number: 1, label: 'c' },
    { number: 0, label: 'b', sizeMiB: 5 },
    { label: 'a' },
  ])
})

test('an entry in a sibling list removes the earlier one for good', () => {
  const { storage } = merge(files({ path: '/a', mode: 1 }, { path: '/b' }), link, files({ path: '/a' }))
  expect(storage).toEqual({ files: [{ path: '/b' }, { path: '/a' }], links: [] })
  const config = merge({ kernelArguments: { shouldExist: ['a', 'b'] } }, { kernelArguments: { shouldNotExist: ['a'] } })
  expect(config.kernelArguments).toEqual({ shouldExist: ['b'], shouldNotExist: ['a'] })
})

test('a link without a target keeps the earlier one, in the specs that allow it', () => {
  const inputs = [link, { storage: { links: [{ path: '/a', hard: true }] } }].map((body) => input('a', body, '3.2.0'))
  expect(mergeInputs(inputs).merged.config.storage.links).toEqual([{ path: '/a', target: '/t', hard: true }])
})

test('a header without a value removes the earlier one, and stays if there is none', () => {
  const { httpHeaders } = contentsAfter(
    { httpHeaders: [{ name: 'A', value: '1' }] },
    { httpHeaders: [{ name: 'A' }, { name: 'B' }] },
  )
  expect(httpHeaders).toEqual([{ name: 'B' }])
})

test('only new contents shed an earlier compression', () => {
  const packed = { source: 'https://a/x.gz', compression: 'gzip' }
  expect(contentsAfter(packed, { source: 'data:,new' })).toEqual({ source: 'data:,new' })
  expect(contentsAfter(packed, { source: packed.source }, {})).toEqual(packed)
})

test('an earlier hash is dropped only when it is known to be wrong', () => {
  const verification = { hash: `sha256-${createHash('sha256').update('old').digest('hex')}` }
  const after = (source) => contentsAfter({ source: 'https://a/x', verification }, { source }).verification
  expect(after('data:,new')).toBeUndefined()
  expect(after('data:,old')).toEqual(verification)
  expect(after('https://mirror/x')).toEqual(verification)
})

test('duplicates within one input survive, for validation to find', () => {
  const { merged } = mergeOf(files({ path: '/a' }), {
    storage: { files: [{ path: '/a' }, { path: '/a' }], ...link.storage },
  })
  expect(collect((diagnose) => validateConfig(merged, diagnose)).reports).toEqual([
    expect.stringMatching(/^error storage.files.1: .*duplicate/),
    expect.stringMatching(/^error storage.links.0: .*duplicate/),
  ])
})

test('a field of the result is located in the input that supplied it', () => {
  const { merged } = mergeOf(
    files({ path: '/a' }, { path: '/b', mode: 1 }),
    link,
    files({ path: '/c' }, { path: '/d' }, { path: '/b', overwrite: true }),
  )
  const locate = (...path) => merged.locate(['storage', 'files', ...path])
  expect(locate(0, 'mode')).toEqual({ position: 'a', path: 'storage.files.1.mode' })
  expect(locate(0, 'overwrite')).toEqual({ position: 'c', path: 'storage.files.2.overwrite' })
  expect(locate(1, 'contents', 'source')).toEqual({ position: 'c', path: 'storage.files.0.contents.source' })
})

test('provenance tells who supplied, overrode and replaced each entry', () => {
  const unit = (contents) => ({ systemd: { units: [{ name: 'u.service', dropins: [{ name: 'd.conf', contents }] }] } })
  const entries = mergeOf(
    { ...files({ path: '/a', mode: 1, overwrite: true }), ...unit('x'), passwd: { users: [{ name: 'core' }] } },
    {
      ...files({ path: '/a', mode: 2, overwrite: true, user: { id: 0 } }),
      ...unit('y'),
      passwd: { groups: [{ name: 'g' }] },
    },
    link,
  ).provenance()
  expect(entries.map(({ kind, key }) => `${kind} ${key}`)).toEqual([
    'link /a',
    'unit u.service',
    'drop-in u.service/d.conf',
    'user core',
    'group g',
  ])
  expect(entries[0].contributions).toEqual([
    {
      input: 'a',
      position: 'a',
      path: 'storage.files.0',
      action: 'supplied',
      overrode: [],
      added: ['mode', 'overwrite'],
    },
    { input: 'b', position: 'b', path: 'storage.files.0', action: 'merged', overrode: ['mode'], added: ['user.id'] },
    { input: 'c', position: 'c', path: 'storage.links.0', action: 'replaced', overrode: [], added: ['target'] },
  ])
  expect(entries[2].contributions[1].overrode).toEqual(['contents'])
})

test('where nothing is removed, grouping changes neither result nor provenance, and inputs stay as they were', () => {
  const outcome = ({ merged, provenance }) => [merged.config, provenance()]
  fc.assert(
    fc.property(fc.tuple(configs, configs, configs), (three) => {
      const before = JSON.stringify(three)
      const [a, b, c] = three.map((config, index) => input('abc'[index], config, config.ignition.version))
      const flat = outcome(mergeInputs([a, b, c]))
      expect(outcome(mergeInputs([a, mergeInputs([b, c]).merged]))).toEqual(flat)
      expect(outcome(mergeInputs([mergeInputs([a, b]).merged, c]))).toEqual(flat)
      expect(JSON.stringify(three)).toBe(before)
    }),
    SEEDED,
  )
})

test('20,000 inputs, each with a file and a link, merge and validate', () => {
  const inputs = Array.from({ length: 20_000 }, (_, index) =>
    input('a', { storage: { files: [{ path: `/f/${index}` }], links: [{ path: `/l/${index}`, target: '/f' }] } }),
  )
  const { merged } = mergeInputs(inputs)
  expect(merged.config.storage.files).toHaveLength(20_000)
  expect(collect((diagnose) => validateConfig(merged, diagnose)).reports).toEqual([])
})
