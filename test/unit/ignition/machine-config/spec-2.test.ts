import fc from 'fast-check'
import { InputError } from '../../../../src/common/errors.ts'
import { formatDiagnostic } from '../../../../src/ignition/diagnostics.ts'
import { renderSources } from '../../../../src/ignition/render.ts'
import { serializeConfig } from '../../../../src/ignition/spec/serialize.ts'

function machineConfig(body, version = '2.2.0', name = 'a') {
  const config = { ...body, ignition: { version, ...body.ignition } }
  return { name, text: JSON.stringify({ kind: 'MachineConfig', metadata: { name }, spec: { config } }) }
}

function render(...sources) {
  const { config, warnings } = renderSources(sources)
  const { ignition, ...rest } = JSON.parse(serializeConfig(config))
  return { ignition, rest, warnings: warnings.map(formatDiagnostic) }
}

const file = (path, text, rest = {}) => ({ filesystem: 'root', path, contents: { source: `data:,${text}` }, ...rest })

test.each(['2.0.0', '2.1.0', '2.2.0', '2.3.0', '2.4.0'])('spec %s is converted without a warning', (version) => {
  const old = {
    ignition: { config: {}, security: { tls: {} }, timeouts: {} },
    networkd: {},
    passwd: { users: [{ name: 'core', sshAuthorizedKeys: ['k'], create: { uid: 1000, groups: ['wheel'] } }] },
    storage: {
      files: [file('/etc//a', 'a', { mode: 420, user: { id: 0, name: '' } }), { filesystem: 'root', path: '/empty' }],
      directories: [{ filesystem: 'root', path: '/d/' }],
      links: [{ filesystem: 'root', path: '/l', target: '/d', hard: false }],
    },
    systemd: {
      units: [
        { name: 'a.service', enable: true },
        { name: 'b.service', enable: true, enabled: false },
      ],
    },
  }
  expect(render(machineConfig(old, version))).toEqual({
    ignition: { version: '3.1.0' },
    rest: {
      passwd: { users: [{ name: 'core', sshAuthorizedKeys: ['k'], uid: 1000, groups: ['wheel'] }] },
      storage: {
        files: [
          { path: '/etc/a', mode: 420, user: { id: 0 }, overwrite: true, contents: { source: 'data:,a' } },
          { path: '/empty', overwrite: true, contents: { source: 'data:,' } },
        ],
        directories: [{ path: '/d' }],
        links: [{ path: '/l', target: '/d' }],
      },
      systemd: {
        units: [
          { name: 'a.service', enabled: true },
          { name: 'b.service', enabled: false },
        ],
      },
    },
    warnings: [],
  })
})

test('of repeated entries the last wins, while appended text, drop-ins and keys add up', () => {
  const dropin = (name, contents) => ({ name: `${name}.conf`, contents })
  const appended = (path, text) => file(path, text, { append: true })
  const old = {
    passwd: {
      users: [
        ['a', 'b'],
        ['b', 'c'],
      ].map((sshAuthorizedKeys) => ({ name: 'core', sshAuthorizedKeys })),
    },
    storage: { files: [appended('/a', 0), file('/a', 1), appended('/a', 2), appended('/b', 3), appended('/b', 4)] },
    systemd: {
      units: [
        { name: 'a.service', contents: '#1', dropins: [dropin('x', '#1'), dropin('y', '#1')] },
        { name: 'a.service', contents: '#2', dropins: [dropin('y', '#2')] },
      ],
    },
  }
  expect(render(machineConfig(old)).rest).toEqual({
    passwd: { users: [{ name: 'core', sshAuthorizedKeys: ['a', 'b', 'c'] }] },
    storage: {
      files: [
        { path: '/a', overwrite: true, contents: { source: 'data:,1' }, append: [{ source: 'data:,2' }] },
        { path: '/b', append: [{ source: 'data:,3' }, { source: 'data:,4' }] },
      ],
    },
    systemd: { units: [{ name: 'a.service', contents: '#2', dropins: [dropin('x', '#1'), dropin('y', '#2')] }] },
  })
})

test('a false or empty value that spec 2 reads as absent overrides nothing', () => {
  const unit = { name: 'a.service', mask: true, contents: '#' }
  const later = machineConfig({ systemd: { units: [{ ...unit, mask: false, contents: '' }] } }, '2.2.0', 'b')
  expect(render(machineConfig({ systemd: { units: [unit] } }, '3.2.0'), later).rest.systemd.units).toEqual([unit])
})

test('disks and filesystems are converted, except that root is never formatted', () => {
  const mount = { device: '/dev/b1', format: 'xfs' }
  const storage = {
    disks: [{ device: '/dev/b', partitions: [{ number: 1, size: 0, start: 0 }] }],
    filesystems: [
      { name: 'root', mount: { device: '/dev/a4', format: 'xfs', wipeFilesystem: true } },
      { name: 'data', mount: { ...mount, create: { force: true, options: ['-K'] } } },
    ],
  }
  const { rest, warnings } = render(machineConfig({ storage }))
  expect(rest.storage).toEqual({
    disks: [{ device: '/dev/b', partitions: [{ number: 1 }] }],
    filesystems: [{ ...mount, wipeFilesystem: true, options: ['-K'] }],
  })
  expect(warnings).toEqual([expect.stringContaining('filesystems[0]: the root filesystem is left as it is')])
})

test('an appended config is merged, with a warning that it is not converted itself', () => {
  const append = [{ source: 'https://example.com/a.ign' }]
  expect(render(machineConfig({ ignition: { config: { append } } }))).toMatchObject({
    ignition: { config: { merge: append } },
    warnings: [expect.stringContaining('ignition.config.append[0]: the config that this names is not converted')],
  })
})

test.each([
  [{ ignition: { version: '2.2' } }, 'ignition.version: unknown version of Ignition spec 2; use one of 2.0.0'],
  [{ networkd: { units: [{ name: 'a.network' }] } }, 'networkd.units: Ignition spec 3 has no networkd units'],
  [{ storage: { files: [file('/a', '', { filesystem: 'oem' })] } }, 'files[0].filesystem: spec 2 does not say where'],
  [{ storage: { disks: [{ device: '/dev/a', partitions: [{ size: 4096 }] }] } }, 'write sizeMiB, which is 2 if'],
  [{ storage: { files: [file('/a', '', { append: 'x' })] } }, 'files[0].append: expected true or false'],
  [
    { storage: { files: [file('/a', ''), file('/a', ''), file('/a', 'a b', { append: true })] } },
    'spec.config.storage.files[2].contents.source: character 8',
  ],
])('%j is refused where it was written', (old, message) => {
  expect(() => render(machineConfig(old))).toThrow(message)
})

test('any spec 2 config is refused, or gives a valid one of spec 3', () => {
  const some = (values) => fc.record(values, { requiredKeys: [] })
  const list = (values) =>
    fc.array(fc.oneof({ weight: 20, arbitrary: some(values) }, fc.constant(null)), { maxLength: 3 })
  const name = fc.constantFrom('a.service', 'a.service', 'b.conf', '')
  const node = { path: fc.constantFrom('/a', '/a/', '//b', ''), overwrite: fc.boolean(), user: some({ name }) }
  const section = fc.oneof(
    some({ storage: some({ files: list({ ...node, append: fc.boolean() }), directories: list(node) }) }),
    some({ storage: some({ filesystems: list({ name, mount: some({ create: some({ force: fc.boolean() }) }) }) }) }),
    some({ systemd: some({ units: list({ name, enable: fc.boolean(), dropins: list({ name }) }) }) }),
    some({ passwd: some({ users: list({ name, sshAuthorizedKeys: fc.array(name), create: some({ shell: name }) }) }) }),
  )
  const property = fc.property(section, (old) => {
    let text
    try {
      text = serializeConfig(renderSources([machineConfig(old)]).config)
    } catch (error) {
      if (error instanceof InputError) return
      throw error
    }
    expect(serializeConfig(renderSources([{ name: 'out', text }]).config)).toBe(text)
  })
  fc.assert(property, { seed: 1, numRuns: 300 })
})
