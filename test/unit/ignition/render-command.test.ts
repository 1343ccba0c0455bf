import { readdir, readFile, stat, symlink } from 'node:fs/promises'
import { BIN, metalmanIn, run } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'

const butane = (name, rest = '') => `variant: fcos\nversion: 1.5.0\npasswd:\n  users:\n    - name: ${name}\n${rest}`
const rendered = (...names) =>
  `${JSON.stringify({ ignition: { version: '3.4.0' }, passwd: { users: names.map((name) => ({ name })) } })}\n`
const render = (folder, args, options = {}) =>
  metalmanIn(folder.join('state'))(['ignition', 'render', ...args], { cwd: folder.path, ...options })

test('standard input is read when no file is named, or in the place of "-", and no state is made', async () => {
  await using folder = await tempDir({ 'a.bu': butane('a') })
  const input = butane('b')
  expect(await render(folder, [], { input })).toEqual({ status: 0, stdout: rendered('b'), stderr: '' })
  expect((await render(folder, ['-', 'a.bu', '-o', '/dev/stdout'], { input })).stdout).toBe(rendered('b', 'a'))
  expect(await readdir(folder.path)).toEqual(['a.bu'])
})

test('a folder of any name is read in byte order, and what is skipped is said', async () => {
  const name = "-é [x]*'$a: #1%20"
  const files = { 'a.bu': butane('a'), 'B.YAML': butane('b'), '.c.bu': '', 'a.bu~': '', 'README.md': '', 'd/e.bu': '' }
  await using folder = await tempDir(Object.fromEntries(Object.entries(files).map(([n, t]) => [`${name}/${n}`, t])))
  const { stdout, stderr } = await render(folder, ['--', name])
  expect(stdout).toBe(rendered('b', 'a'))
  expect(stderr.replaceAll(name, 'D').trimEnd().split('\n')).toEqual([
    'skipped D/.c.bu: it is hidden',
    expect.stringContaining('skipped D/README.md: its name ends in none of .bu'),
    'skipped D/a.bu~: it is a backup',
    'skipped D/d: it is a folder',
  ])
})

test('files saved on Windows give the same result', async () => {
  const saved = (text, encoding) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, encoding)
  await using folder = await tempDir({ a: saved(butane('é'), 'utf16le'), b: saved(rendered('b'), 'utf8') })
  expect((await render(folder, ['a', 'b'])).stdout).toBe(rendered('é', 'b'))
})

test('every input that cannot be read is named', async () => {
  await using folder = await tempDir({ 'empty/.keep': '' })
  const { status, stderr } = await render(folder, ['missing.bu', 'empty'])
  expect(status).toBe(2)
  expect(stderr).toMatch(/cannot read missing.bu: there is no such file\n.*the folder empty has no file/)
})

test('-o writes a private file, which a later failure leaves alone', async () => {
  await using folder = await tempDir({ 'a.bu': butane('a'), 'warns.bu': butane('b', 'storge: {}') })
  expect(await render(folder, ['a.bu', '-o', 'out'])).toEqual({ status: 0, stdout: '', stderr: '' })
  expect((await stat(folder.join('out'))).mode & 0o777).toBe(0o600)
  expect(await render(folder, ['warns.bu', '--strict', '-o', 'out'])).toMatchObject({ status: 2, stdout: '' })
  expect(await readFile(folder.join('out'), 'utf8')).toBe(rendered('a'))
})

test('-o may be neither an input, under any name, nor a future one', async () => {
  await using folder = await tempDir({ 'site/a.bu': butane('a') })
  await symlink('site/a.bu', folder.join('link'))
  expect((await render(folder, ['site', '-o', 'link'])).stderr).toContain('the output link is also an input')
  expect((await render(folder, ['site', '-o', 'site/out.ign'])).stderr).toContain('would be read next time')
  expect(await readdir(folder.join('site'))).toEqual(['a.bu'])
  expect(await readFile(folder.join('site/a.bu'), 'utf8')).toBe(butane('a'))
})

test('--explain goes beside the config, or into one document with it', async () => {
  await using folder = await tempDir({
    'a.bu': butane('core', '      shell: /bin/sh'),
    'b.bu': butane('core', '      shell: /bin/bash\n      uid: 1000'),
  })
  const { stdout, stderr } = await render(folder, ['a.bu', 'b.bu', '--explain'])
  expect(stderr.split('\n')).toEqual([
    'KIND  NAME  INPUT     EFFECT',
    'user  core  a.bu:5:7  supplied',
    'user  core  b.bu:5:7  overrode shell; added uid',
    '',
  ])
  expect(JSON.parse((await render(folder, ['a.bu', 'b.bu', '--explain', '--json'])).stdout)).toMatchObject({
    config: JSON.parse(stdout),
    explanation: [{ kind: 'user', key: 'core', contributions: [{ input: 'a.bu' }, { overrode: ['shell'] }] }],
  })
})

test('output that is lost fails without a stack trace', async () => {
  await using folder = await tempDir({ 'a.bu': butane('a', `      gecos: ${'x'.repeat(500_000)}`) })
  const into = (sink) => {
    const script = `set -o pipefail; "$@" ignition render a.bu ${sink}`
    return run('bash', ['-c', script, 'bash', process.execPath, BIN], { cwd: folder.path })
  }
  expect(await into('| head -c 1')).toEqual({ status: 1, stdout: '{', stderr: '' })
  expect(await into('> /dev/full')).toMatchObject({ status: 1, stderr: expect.stringMatching(/^error: .*space.*\n$/) })
})
