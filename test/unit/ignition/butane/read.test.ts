import fc from 'fast-check'
import { parseInteger } from '../../../../src/ignition/butane/scalars.ts'
import { contentsOf, pathsOf, translate } from './support.ts'

const withMode = (mode) => translate('fcos 1.7.0', `storage: {files: [{path: /a, mode: ${mode}}]}`)

test.each([
  ['fcos 1.0.0', '3.0.0'],
  ['fcos 1.3.0', '3.2.0'],
  ['fcos 1.7.0', '3.6.0'],
  ['flatcar 1.0.0', '3.3.0'],
  ['flatcar 1.1.0', '3.4.0'],
  ['openshift 4.13.0', '3.2.0'],
  ['openshift 4.14.0', '3.4.0'],
  ['openshift 4.22.0', '3.5.0'],
])('%s gives Ignition %s', (dialect, version) => {
  expect(translate(dialect).config).toEqual({ ignition: { version } })
})

test.each([
  ['fcos', /^version: is required; .* 1\.0\.0 to 1\.7\.0$/],
  ['fcos 1.5', /did you mean "1\.5\.0"/],
  ['flatcar 1.5.0', /flatcar are 1\.0\.0 to 1\.1\.0/],
  ['fcos 1.8.0-experimental', /experimental versions/],
  ['r4e 1.1.0', /^variant: r4e is not supported.*variant: fcos/],
  ['fiot 1.0.0', /^variant: fiot is not supported/],
  ['rhcos 0.1.0', /variant: openshift/],
  ['ubuntu 1.0.0', /fcos, flatcar or openshift/],
])('%s is refused with advice', (dialect, advice) => {
  const { config, errors } = translate(dialect)
  expect(config).toBeUndefined()
  expect(errors).toEqual([expect.stringMatching(advice)])
})

test.each(['0644', '0o644', '420', '0x1A4', '0b110100100', '+4_20', '420.0', '4.2e2', '!!int "0644"'])(
  'the mode %s is rw-r--r--',
  (mode) => expect(withMode(mode).config.storage.files[0].mode).toBe(0o644),
)

test.each(['"0644"', '420.5', 'rw', '1e400', '[1]', '_1', '7:00'])('the mode %s is an error', (mode) => {
  expect(withMode(mode).errors).toEqual([expect.stringMatching(/^storage.files\[0].mode: must be a whole number/)])
})

test('a number reads the same in every base', () => {
  const property = fc.property(fc.maxSafeNat(), (number) => {
    const forms = [`${number}`, `0${number.toString(8)}`, `0x${number.toString(16)}`, `0b${number.toString(2)}`]
    expect(forms.map(parseInteger)).toEqual(forms.map(() => number))
  })
  fc.assert(property, { seed: 1 })
})

test('a mode that lacks its leading zero gets a warning', () => {
  expect(withMode('644').warnings).toEqual([expect.stringContaining('did you mean 0644?')])
  expect(['420', '0600', '493', '0'].flatMap((mode) => withMode(mode).warnings)).toEqual([])
})

test('old boolean words count even in quotes, and text fields keep what was written', () => {
  const { config, errors } = translate(
    'fcos 1.5.0',
    'passwd: {users: [{name: 007, gecos: no, system: "on", no_log_init: N, no_create_home: "true"}]}',
  )
  expect(config.passwd.users).toEqual([{ name: '007', gecos: 'no', system: true, noLogInit: false }])
  expect(errors).toEqual(['passwd.users[0].no_create_home: must be true or false, not text; remove the quotes'])
})

test('binary inline contents keep every byte', () => {
  const { config } = translate('fcos 1.5.0', 'storage: {files: [{path: /a, contents: {inline: !!binary /wCA}}]}')
  expect([...contentsOf(config.storage.files[0].contents)]).toEqual([255, 0, 128])
})

test('unknown keys are left out, each with the help that fits', () => {
  const body = 'storge: {}\nkernel_arguments: {}\ngrub: {}\npasswd: {users: [{name: a, sshAuthorizedKeys: [k], x: 1}]}'
  const { config, warnings } = translate('fcos 1.3.0', body)
  expect(config.passwd.users).toEqual([{ name: 'a' }])
  expect(warnings).toEqual([
    expect.stringContaining('did you mean "storage"?'),
    expect.stringContaining('needs version 1.4.0 or later'),
    expect.stringContaining('needs version 1.5.0 or later'),
    expect.stringContaining('did you mean "ssh_authorized_keys"?'),
    expect.stringContaining('the fields here are name, password_hash'),
  ])
  expect(translate('flatcar 1.1.0', 'boot_device: {}').warnings[0]).toContain('fcos 1.3.0 and later have it')
})

test('one run reports errors of every stage', () => {
  const body = `systemd: {units: {name: a}}
boot_device: {layout: sparc}
storage: {files: [{path: /a, contents: {local: a}}], filesystems: [{device: /dev/a, with_mount_unit: true}]}`
  expect(pathsOf(translate('fcos 1.5.0', body).errors)).toEqual([
    'systemd.units',
    'storage.filesystems[0].format',
    'boot_device.layout',
    'storage.files[0].contents.local',
  ])
})

test('a field of the result is traced to where it was written, past empty entries and generated ones', () => {
  const { config, locate } = translate(
    'fcos 1.5.0',
    `grub: {users: [{name: root, password_hash: h}]}
storage:
  files:
    -
    - path: /a
      contents:
        inline: text
  disks: [{device: /dev/a, partitions: [{size_mib: 1}]}]`,
  )
  expect(config.storage.files.map(({ path }) => path)).toEqual(['/boot/grub2/user.cfg', '/a'])
  expect(locate(['storage', 'files', 0]).path).toBe('grub.users')
  expect(locate(['storage', 'files', 1, 'contents', 'source'])).toEqual({
    position: 'a.bu:9:9',
    path: 'storage.files[1].contents.inline',
  })
  expect(locate(['storage', 'disks', 0, 'partitions', 0, 'sizeMiB']).path).toBe(
    'storage.disks[0].partitions[0].size_mib',
  )
})
