import { generateKeyPairSync } from 'node:crypto'
import { rm } from 'node:fs/promises'
import { gunzipSync } from 'node:zlib'
import fc from 'fast-check'
import { isSshPublicKey } from '../../../src/api/ssh-key.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { sshPublicKey } from '../../support/machines.ts'

const KEY = sshPublicKey('ops@example')
const MACS = ['--mac', '52:54:00:00:00:01', '--mac', '52:54:00:00:00:02']
const ADDRESS = ['--ip', '192.0.2.10/24', '--gateway', '192.0.2.1', '--dns', '192.0.2.53,2001:db8::53']
const butane = (files) => `variant: flatcar\nversion: 1.0.0\nstorage:\n  files:\n${files}\n`

async function filesOf(stdout) {
  const entries = JSON.parse(stdout).storage.files.map(async ({ path, contents }) => {
    const bytes = Buffer.from(await (await fetch(contents.source)).arrayBuffer())
    return [path, (contents.compression === 'gzip' ? gunzipSync(bytes) : bytes).toString()]
  })
  return Object.fromEntries(await Promise.all(entries))
}

test("a machine's config has its name, network and keys, then its own files, which need not be kept", async () => {
  await using dir = await tempDir({
    'in/key.pub': `# laptop\r\n${KEY}\r\n`,
    'in/files/motd': 'token: s3cret\n',
    'in/a.bu': butane('    - {path: /etc/motd, contents: {local: motd}}'),
    'in/b.bu': butane('    - {path: /etc/hostname, contents: {inline: n1.example}}'),
  })
  const metalman = (args) => metalmanIn(dir.join('state'))(args, { cwd: dir.path })
  const own = ['--ssh-key', 'in/key.pub', '--config', 'in/a.bu', '--config', 'in/b.bu', '--files-dir', 'in/files']
  const create = ['machine', 'create', 'n1', ...MACS, ...ADDRESS, ...own]
  const created = await metalman([...create, '--json'])
  expect(created).toMatchObject({ status: 0, stdout: expect.not.stringContaining('s3cret') })
  expect((await metalman(create)).stdout).toBe('machine/n1 unchanged\n')
  await rm(dir.join('in'), { recursive: true })

  const { stdout, stderr } = await metalman(['ignition', 'render', '--machine', 'n1', '--explain'])
  expect(JSON.parse(stdout).passwd).toEqual({ users: [{ name: 'core', sshAuthorizedKeys: [KEY] }] })
  const files = await filesOf(stdout)
  expect(files).toMatchObject({ '/etc/motd': 'token: s3cret\n', '/etc/hostname': 'n1.example' })
  const settings = (path) => files[path].split('\n').filter((line) => /^\w/.test(line))
  expect(settings('/etc/systemd/network/50-metalman-525400000001.network')).toEqual([
    'MACAddress=52:54:00:00:00:01',
    'Type=ether',
    'Address=192.0.2.10/24',
    'DNS=192.0.2.53',
    'DNS=2001:db8::53',
    'Destination=0.0.0.0/0',
    'Gateway=192.0.2.1',
    'Metric=100',
  ])
  expect(settings('/etc/systemd/network/50-metalman-525400000002.network')).toEqual(
    expect.arrayContaining(['RequiredForOnline=no', 'DHCP=ipv4', 'ClientIdentifier=mac']),
  )
  expect(settings('/etc/NetworkManager/system-connections/metalman-525400000001.nmconnection')).toEqual(
    expect.arrayContaining([
      'address1=192.0.2.10/24',
      'route1=0.0.0.0/0,192.0.2.1,100',
      'dns=192.0.2.53;',
      'dns=2001:db8::53;',
    ]),
  )
  expect(stderr).toMatch(/\/etc\/hostname[^]*machine n1[^]*b\.bu/)
  expect((await metalman(['ignition', 'render', '--machine', 'n1'])).stdout).toBe(stdout)

  await metalman(['machine', 'update', 'n1', '--unset', 'config'])
  const plain = await filesOf((await metalman(['ignition', 'render', '--machine', 'n1'])).stdout)
  expect([plain['/etc/hostname'], plain['/etc/motd']]).toEqual(['n1\n', undefined])
})

test('configs of a manifest come from inline text, Secrets and ConfigMaps, and a missing one is named', async () => {
  await using dir = await tempDir()
  const metalman = metalmanIn(dir.path)
  const config = (name) => butane(`    - {path: /etc/${name}, contents: {inline: ${name}}}`)
  const configs = [
    { inline: config('a') },
    { secretRef: { name: 's', key: 'k' } },
    { configMapRef: { name: 'm', key: 'k' } },
  ]
  const spec = { host: { netboot: { dhcpLeases: [{ mac: MACS[1] }] } }, os: { configs } }
  const apply = (...items) => metalman(['apply', '-f', '-'], { input: JSON.stringify(items) })
  await apply(
    { apiVersion: 'metalman.dev/v1alpha1', kind: 'Machine', metadata: { name: 'n1' }, spec },
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' }, stringData: { k: config('b') } },
  )
  const render = () => metalman(['ignition', 'render', '--machine', 'n1'])
  expect(await render()).toMatchObject({ stdout: '', stderr: expect.stringContaining('there is no configmap "m"') })
  await apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'm' }, data: { k: config('c') } })
  expect(await filesOf((await render()).stdout)).toMatchObject({ '/etc/a': 'a', '/etc/b': 'b', '/etc/c': 'c' })
})

const privateKey = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' })

test.each([
  ['--ssh-key', privateKey, 'is a private key'],
  ['--ssh-key', `${KEY}\n${KEY.slice(0, 60)}\n`, 'given:2: this is not a whole SSH public key'],
  ['--config', butane('    - {path: etc/motd}'), 'given:5:'],
])('a bad %s file is refused and nothing is stored', async (flag, content, cause) => {
  await using dir = await tempDir({ given: content })
  const metalman = metalmanIn(dir.join('state'))
  const result = await metalman(['machine', 'create', 'n1', ...MACS, flag, dir.join('given')])
  expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining(cause) })
  expect((await metalman(['machine', 'list', '--json'])).stdout).toBe('[]\n')
})

test('a key is accepted with options and a comment, and never when cut short', () => {
  expect(isSshPublicKey(`from="192.0.2.1",no-pty ${KEY} é`)).toBe(true)
  const bare = sshPublicKey('').trim()
  fc.assert(
    fc.property(fc.nat(bare.length - 1), (length) => !isSshPublicKey(bare.slice(0, length))),
    { seed: 1 },
  )
  fc.assert(
    fc.property(fc.base64String(), (junk) => !isSshPublicKey(`ssh-rsa ${junk}`)),
    { seed: 1 },
  )
})
