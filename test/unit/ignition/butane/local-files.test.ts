import { execFileSync } from 'node:child_process'
import { chmod, symlink, truncate } from 'node:fs/promises'
import { gzipSync } from 'node:zlib'
import { tempDir } from '../../../support/files.ts'
import { contentsOf, pathsOf, translate } from './support.ts'

const embedding = (name, folder, more = '', dialect = 'fcos 1.5.0') =>
  translate(dialect, `storage: {files: [{path: /a, contents: {local: "${name}", ${more}}}]}`, folder)

test('large contents are compressed where the version allows it, and never twice', async () => {
  const text = 'line\n'.repeat(1000)
  await using dir = await tempDir({ plain: text, packed: gzipSync(text), short: 'x' })
  const contents = (...given) => embedding(...given).config.storage.files[0].contents
  for (const resource of [contents('plain', dir.path), contents('packed', dir.path, 'compression: gzip')]) {
    expect(resource.compression).toBe('gzip')
    expect(contentsOf(resource).toString()).toBe(text)
  }
  expect(contents('short', dir.path)).toEqual({ source: 'data:,x', compression: '' })
  expect(contents('plain', dir.path, '', 'openshift 4.9.0').compression).toBe('')
})

test('nothing outside the files directory is read, by path or by link', async () => {
  await using dir = await tempDir({ 'files-not/secret': 's', 'files/..dots': 'fine' })
  await symlink('../files-not', dir.join('files/out'))
  await symlink('..dots', dir.join('files/in'))
  await symlink('files', dir.join('alias'))
  const folder = dir.join('alias')
  expect(embedding('../files-not/secret', folder).errors[0]).toContain('is outside the files directory')
  expect(embedding('out/secret', folder).errors[0]).toContain('through a symbolic link')
  expect(translate('fcos 1.5.0', 'storage: {trees: [{local: out}]}', folder).errors[0]).toContain('symbolic link')
  expect(embedding('/in', folder).config.storage.files[0].contents.source).toBe('data:,fine')
})

test('what cannot be embedded is refused with its cause', async () => {
  await using dir = await tempDir({ 'tree/a': '', huge: '' })
  execFileSync('mkfifo', [dir.join('tree/pipe')])
  await truncate(dir.join('huge'), 256 * 2 ** 20 + 1)
  expect(embedding('a', undefined).errors[0]).toContain('--files-dir')
  expect(embedding('missing', dir.path).errors[0]).toContain('no such file')
  expect(embedding('tree', dir.path).errors[0]).toContain('use storage.trees')
  expect(embedding('tree/pipe', dir.path).errors[0]).toContain('is a pipe')
  expect(embedding('huge', dir.path).errors[0]).toContain('limit of 256 MiB')
  expect(embedding('tree/a', dir.path, 'inline: x').errors[0]).toContain('inline and local cannot be set together')
  expect(translate('fcos 1.5.0', 'storage: {trees: [{local: tree}, {local: huge}, {}]}', dir.path).errors).toEqual([
    expect.stringContaining('tree/pipe is a pipe'),
    expect.stringContaining('huge is not a folder'),
    expect.stringContaining('trees[2].local: is required'),
  ])
})

test('a tree gives files and links in byte order, and fills in entries that have no contents', async () => {
  const names = ['B', 'a/z', 'a.b', 'é [1] #%', '～', '😀']
  await using dir = await tempDir(Object.fromEntries([...names, 'own'].map((name) => [`my tree/${name}`, name])))
  await chmod(dir.join('my tree/B'), 0o700)
  await symlink('/etc/passwd', dir.join('my tree/link'))
  const body = 'storage: {trees: [{local: my tree, path: /opt/}], files: [{path: /opt/own, mode: 0600}]}'
  const { config, errors, locate } = translate('fcos 1.5.0', body, dir.path)
  expect(errors).toEqual([])
  expect(config.storage.files.map((file) => [file.path, file.mode, contentsOf(file.contents).toString()])).toEqual([
    ['/opt/own', 0o600, 'own'],
    ...names.map((name) => [`/opt/${name}`, name === 'B' ? 0o755 : 0o644, name]),
  ])
  expect(config.storage.links).toEqual([{ path: '/opt/link', target: '/etc/passwd' }])
  expect(config.storage.directories).toBeUndefined()
  expect(locate(['storage', 'files', 3, 'path']).path).toBe('storage.trees[0]')
})

test('a tree with an owner lists its folders too', async () => {
  await using dir = await tempDir({ 't/d/f': '' })
  const body = 'storage: {trees: [{local: t, path: /srv/, user: {id: 0}, file_mode: 0640}]}'
  const { storage } = translate('fcos 1.7.0', body, dir.path).config
  expect(storage.directories).toEqual(['/srv', '/srv/d'].map((path) => ({ path, user: { id: 0 }, mode: 0o755 })))
  expect(storage.files).toMatchObject([{ path: '/srv/d/f', user: { id: 0 }, mode: 0o640 }])
})

test('a tree does not replace contents, or a node of another kind', async () => {
  await using dir = await tempDir({ a: '', b: '' })
  const body = 'storage:\n  trees: [{local: .}]\n  files: [{path: /a, contents: {inline: x}}]\n  links: [{path: /b}]'
  expect(translate('fcos 1.5.0', body, dir.path).errors).toEqual([
    expect.stringContaining('file /a is already defined at a.bu:5:11'),
    expect.stringContaining('file /b is already defined at a.bu:6:11'),
  ])
})

test('keys and units are read as editors save them', async () => {
  await using dir = await tempDir({
    keys: Buffer.from('\ufeffone\r\n\r\ntwo\r\n', 'utf16le'),
    unit: '\ufeff[Unit]\n#é',
  })
  const body = `passwd: {users: [{name: a, ssh_authorized_keys: [zero], ssh_authorized_keys_local: [keys]}]}
systemd: {units: [{name: a.service, contents_local: unit, dropins: [{name: b.conf, contents_local: unit}]}]}`
  const { config } = translate('flatcar 1.1.0', body, dir.path)
  const contents = '[Unit]\n#é'
  expect(config.passwd.users).toEqual([{ name: 'a', sshAuthorizedKeys: ['zero', 'one', 'two'] }])
  expect(config.systemd.units).toEqual([{ name: 'a.service', contents, dropins: [{ name: 'b.conf', contents }] }])
})

test('a private key and a unit that is not text are refused', async () => {
  await using dir = await tempDir({ id: '-----BEGIN OPENSSH PRIVATE KEY-----\n', unit: Buffer.from([65, 255, 66]) })
  const body = `passwd: {users: [{name: a, ssh_authorized_keys_local: [id]}]}
systemd: {units: [{name: a.service, contents_local: unit}]}`
  expect(pathsOf(translate('fcos 1.5.0', body, dir.path).errors)).toEqual([
    'passwd.users[0].ssh_authorized_keys_local[0]',
    'systemd.units[0].contents_local',
  ])
})
