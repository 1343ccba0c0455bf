import fc from 'fast-check'
import { parse } from 'yaml'
import { chooseProvisioner, firstBootFiles } from '../../../src/first-boot/first-boot.ts'
import { formatMultipart, parseMime } from '../../../src/first-boot/mime.ts'
import { readUserData } from '../../../src/first-boot/user-data.ts'
import { putAll } from '../../../src/inventory/put.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { filesFor, IMAGE_SYSTEM, machineWith, withEmptyStore } from '../../support/first-boot.ts'
import { sshPublicKey } from '../../support/machines.ts'

const BUTANE = 'variant: flatcar\nversion: 1.0.0\n'
const USER_DATA = '#cloud-config\nruncmd: [date]\n'
const DEBIAN = { provisioner: 'cloud-init' }
const FLATCAR = { provisioner: 'ignition', method: 'flatcar' }

const choose = (configs, provisioner, system) =>
  withEmptyStore((store) =>
    chooseProvisioner(store, machineWith(configs, { provisioner }, { image: 'os:1' }), { ...IMAGE_SYSTEM, ...system }),
  )

test.each([
  [[], undefined, {}, 'cloud-init'],
  [[BUTANE], undefined, {}, 'ignition'],
  [['#!/bin/sh\n', USER_DATA], undefined, {}, 'cloud-init'],
  [[], undefined, FLATCAR, 'ignition'],
  [[], 'none', DEBIAN, 'none'],
  [[BUTANE], 'ignition', DEBIAN, 'ignition'],
])('configs %j, provisioner %s and system %j choose %s', async (configs, provisioner, system, expected) => {
  expect(await choose(configs, provisioner, system)).toBe(expected)
})

test.each([
  [[BUTANE], undefined, DEBIAN, 'is written for ignition, but os:1 is set up by cloud-init'],
  [[USER_DATA], undefined, FLATCAR, 'is written for cloud-init, but os:1 is set up by ignition'],
  [[USER_DATA], 'none', {}, 'its provisioner is none'],
  [[], 'cloud-init', FLATCAR, 'os:1 has Ignition, not cloud-init'],
  [[BUTANE, USER_DATA], undefined, {}, 'configs[1] is written for cloud-init, but spec.os.configs[0] is not'],
  [[`${BUTANE}ignition: {config: {replace: {source: "http://192.0.2.1/"}}}`], undefined, {}, 'config.replace'],
  [['variant: flatcar\nversion: 9.9.9\n'], undefined, {}, '9.9.9'],
  [['#cloud-config\na: 1\n\tb: 2\n'], undefined, {}, 'is not valid YAML'],
])('configs %j with provisioner %s and system %j are refused', async (configs, provisioner, system, fault) => {
  await expect(choose(configs, provisioner, system)).rejects.toMatchObject({
    exitCode: 2,
    message: expect.stringContaining(fault),
  })
})

const multipart = (part) => `Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n--b\n${part}\n--b--\n`

test.each([
  ['#cloud-config\n- a\n', 'u:2:1: a cloud-config must be a mapping'],
  ['#cloud-config\na: 1\nruncmd:\n# - date\n', 'u:3:1: runcmd has no value'],
  ['#cloud-config\npassword: "s3cret\n', 'is not valid YAML'],
  ['#cloud-config\na: "one\nb: "two"\n', 'is not valid YAML'],
  ['#cloud-config\npassword: s3cret: x\n', 'u:2:11: is not valid YAML'],
  ['#cloud-config\na: 1\n---\nb: 2\n', 'multiple docs'],
  ['#cloud-config\nruncmd: [a,\nb: [c]\n', 'is not valid YAML'],
  ['\n#!/bin/sh\n', 'at the very start'],
  ['#!/bin/sh\r\ndate\r\n', 'Windows line endings'],
  ['## template: jinja\nruncmd: []\n', 'would ignore this template'],
  ['Content-Type: multipart/mixed\n\n', 'has no boundary'],
  ['Content-Type: multipart/mixed; boundary=b\n\n--c\n', 'no line starts a part'],
  [multipart('Content-Type: text/cloud-config\n\n- a'), 'u (part 1):1:1'],
  [multipart('Content-Transfer-Encoding: base64\n\n#!/bin/sh'), 'marked as base64'],
  [multipart('Content-Type: application/gzip\n\nx'), 'is not gzip'],
  [multipart('\nhello'), 'would not know what this is'],
])('the user-data %j is refused without being quoted', (text, fault) => {
  const read = () => readUserData({ name: 'u', text })
  expect(read).toThrow(fault)
  expect(read).not.toThrow('s3cret')
})

test.each([
  '#cloud-config\nruncmd: [\na,\nb\n]\n',
  '#cloud-config\nfinal_message: "one\ntwo"\n',
  '#cloud-config\na: 1\na: 2\nmode: 0644\nb: !!binary aGk=\n',
  '## template: jinja\n#cloud-config\n{% if x %}\na: {{ b }}\n{% endif %}\n',
])('the user-data %j, which cloud-init reads, is passed on as written', async (text) => {
  const seed = await filesFor(machineWith([text]), 'cloud-init')
  expect(parseMime('seed', seed['user-data']).map(({ body }) => body.toString())).toContain(text)
})

test('any bytes survive being put in a multipart message', () => {
  const bytes = fc.oneof(fc.uint8Array(), fc.string({ unit: fc.constantFrom('\n', '-', 'a:', ' ', '\r') }))
  const property = fc.property(fc.array(bytes, { minLength: 1 }), (all) => {
    const bodies = all.map((each) => Buffer.from(each))
    const message = formatMultipart(bodies.map((body) => ({ headers: new Map(), body })))
    expect(parseMime('m', message).map(({ body }) => body)).toEqual(bodies)
  })
  fc.assert(property, { seed: 5 })
})

test('a seed has the name, keys and NICs, in YAML that version 1.1 reads as text', async () => {
  const key = sshPublicKey('a: "b" #c')
  const seed = await filesFor(machineWith([], { sshAuthorizedKeys: [key] }), 'cloud-init')
  expect(Object.keys(seed)).toEqual(['meta-data', 'network-config', 'user-data', 'vendor-data'])
  const read = (name) => parse(seed[name], { version: '1.1' })
  expect(read('meta-data')).toEqual({ 'instance-id': '0123', 'local-hostname': 'n1', 'public-keys': [key] })
  expect(Object.values(read('network-config').ethernets)).toEqual([
    {
      match: { macaddress: '52:54:00:12:34:56' },
      dhcp4: false,
      addresses: ['192.0.2.10/24'],
      routes: [{ to: '0.0.0.0/0', via: '192.0.2.1', metric: 100 }],
      nameservers: { addresses: ['192.0.2.53'] },
    },
    {
      match: { macaddress: '52:54:00:12:34:57' },
      optional: true,
      dhcp4: true,
      'dhcp-identifier': 'mac',
      'dhcp4-overrides': { 'route-metric': 101 },
    },
  ])
})

test("a manifest's user-data ConfigMap is the first config, with or without a header", async () => {
  const target = machineWith(['#!/bin/sh\n'], {}, { cloudInit: { userDataConfigMapRef: { name: 'c', key: 'k' } } })
  const seed = await withEmptyStore(async (store) => {
    await putAll(
      store,
      [{ wanted: { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'c' }, data: { k: 'a: 1\n' } } }],
      {},
    )
    return firstBootFiles(store, target, { ...DEBIAN, system: IMAGE_SYSTEM, instanceId: 'i', reportUrl: 'http://h/' })
  })
  const [, , ...theirs] = parseMime('seed', seed['user-data']).map(({ body }) => body.toString())
  expect(theirs).toEqual(['#cloud-config\na: 1\n', '#!/bin/sh\n'])
})

test('no provisioner means no files', async () => {
  expect(await filesFor(machineWith([]), 'none')).toEqual({})
})

test('the install flags are stored, checked and unset, and a checksum goes with its image', async () => {
  await using dir = await tempDir({ 'a.img': 'x', 'u.yaml': USER_DATA, 'bad.yaml': '#cloud-config\n- a\n' })
  const metalman = (...args) => metalmanIn(dir.join('state'))(args, { cwd: dir.path })
  const spec = async (verb, ...args) =>
    JSON.parse((await metalman('machine', verb, 'n1', ...args, '--json')).stdout).spec
  const image = ['--image', 'a.img', '--image-checksum', 'AB'.repeat(32)]
  const flags = [
    '--mac',
    '52:54:00:00:00:01',
    '--disk',
    'size>1TB',
    '--provisioner',
    'cloud-init',
    '--config',
    'u.yaml',
  ]
  const netboot = { targetDisk: 'size>1TB', imageChecksum: `sha256:${'ab'.repeat(32)}` }
  expect(await spec('create', ...flags, ...image)).toMatchObject({ host: { netboot }, os: DEBIAN })
  expect(await spec('update', '--image', './a.img')).toMatchObject({ host: { netboot } })

  const rendered = await metalman('ignition', 'render', '--machine', 'n1')
  expect(rendered.stderr).toContain('machine "n1" is set up by cloud-init')
  expect(JSON.parse(rendered.stdout).storage.files[0].path).toBe('/etc/hostname')

  for (const [flag, value, fault] of [
    ['--disk', 'sda', '--disk: "sda" is not KEY=VALUE; did you mean /dev/sda?'],
    ['--image-checksum', 'abc', '--image-checksum: "abc" is not sha256:HEX'],
    ['--config', 'bad.yaml', 'bad.yaml:2:1'],
  ]) {
    const refused = await metalman('machine', 'update', 'n1', flag, value)
    expect(refused).toMatchObject({ status: 2, stderr: expect.stringContaining(fault) })
  }

  const unset = ['disk', 'provisioner', 'config'].flatMap((name) => ['--unset', name])
  expect(await spec('update', '--image', 'debian:13', ...unset)).toEqual({
    host: { netboot: { image: 'debian:13', dhcpLeases: [{ mac: '52:54:00:00:00:01' }] } },
  })
  expect((await metalman('ignition', 'render', '--machine', 'n1')).stderr).toContain('is set up by cloud-init')
}, 60_000)
