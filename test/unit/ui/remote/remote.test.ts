// The whole of --host, with a script in the place of ssh. The real one is in the system tests.
import { chmod, readdir, readFile, stat, utimes, writeFile } from 'node:fs/promises'
import { gunzipSync } from 'node:zlib'
import { openStore } from '../../../../src/store/open.ts'
import { BIN, cleanEnvironment, metalmanIn, run } from '../../../support/cli.ts'
import { tempDir } from '../../../support/files.ts'
import { start } from '../../../support/process.ts'
import { smallDisk } from '../../../support/scripted-installer.ts'

const SERVE = `cd / && exec '${process.execPath}' '${BIN}' remote`
const MAC = ['--mac', '52:54:00:00:00:01']

let dir
const options = (env = {}) => ({
  cwd: dir.path,
  env: cleanEnvironment(dir.join('state'), {
    PATH: `${dir.join('bin')}:${process.env.PATH}`,
    TMPDIR: dir.path,
    ...env,
  }),
})
const remote = (words, { env, ...more }: any = {}) =>
  run(process.execPath, [BIN, '--host', 'ssh://jump', ...words], { ...options(env), ...more })
const onHost = async (...words) => JSON.parse((await metalmanIn(dir.join('state'))([...words, '--json'])).stdout)
async function sshDoes(script) {
  await writeFile(dir.join('bin/ssh'), `#!/bin/sh\n${script}\n`)
  await chmod(dir.join('bin/ssh'), 0o755)
}

beforeEach(async () => {
  const butane = 'variant: fcos\nversion: 1.5.0\nstorage: {trees: [{local: etc, path: /etc}]}\n'
  dir = await tempDir({ 'bin/ssh': '', 'disk.raw': smallDisk(), 'n.bu': butane, 'files/etc/motd': 'hello' })
  await sshDoes(`unset BMC_PASSWORD; printf 'Welcome to the jump host'; ${SERVE}`)
})
afterEach(() => dir[Symbol.asyncDispose]())

test("a command reads the caller's files and input, and writes the caller's files", async () => {
  const bmc = ['--bmc', 'https://127.0.0.1:1', '--bmc-username', 'admin', '--bmc-password-stdin']
  const system = ['--image', 'disk.raw', '--config', 'n.bu', '--files-dir', 'files']

  const created = await remote(['machine', 'create', 'n1', ...MAC, ...bmc, ...system, '--json'], {
    input: 'pässword\n',
  })

  expect(created).toMatchObject({ status: 0, stderr: expect.stringContaining('uploading disk.raw') })
  const { image } = JSON.parse(created.stdout).spec.host.netboot
  expect(image).toMatch(/\/state\/uploads\/[\da-f]{64}\/disk\.raw$/)
  expect((await readFile(image)).equals(smallDisk())).toBe(true)

  expect((await remote(['state', 'backup', 'all.gz'])).status).toBe(0)

  const { resources } = JSON.parse(String(gunzipSync(await readFile(dir.join('all.gz')))))
  const secrets = resources.flatMap(({ data = {} }) => Object.values<any>(data)).map((v) => Buffer.from(v, 'base64'))
  expect(secrets.map(String)).toEqual(expect.arrayContaining(['pässword', expect.stringContaining('/etc/motd')]))
  expect((await stat(dir.join('all.gz'))).mode & 0o777).toBe(0o600)
})

test("a Secret comes from the caller's variable, and the support bundle goes to the caller's folder", async () => {
  await remote(['secret', 'create', 'bmc', '--from-env', 'password=BMC_PASSWORD'], {
    env: { BMC_PASSWORD: 'hunter22' },
  })
  const { stdout } = await remote(['support-bundle'])

  await using store = await openStore({ stateDir: dir.join('state') })
  expect((await store.get('Secret', 'bmc'))?.data).toEqual({ password: btoa('hunter22') })
  expect(await readdir(dir.path)).toContain(stdout.trim())
})

test('a prune removes an old upload only once nothing names it', async () => {
  await remote(['machine', 'create', 'n1', ...MAC, '--image', 'disk.raw'])
  const [name] = await readdir(dir.join('state/uploads'))
  await utimes(dir.join('state/uploads', name), 0, 0)
  expect((await onHost('image', 'prune', '--yes')).uploads).toBeUndefined()

  await onHost('machine', 'delete', 'n1', '--yes')

  expect((await onHost('image', 'prune', '--yes')).uploads).toHaveLength(1)
  expect(await readdir(dir.join('state/uploads'))).toEqual([])
})

test('a failure keeps its words, its JSON and its exit status', async () => {
  const { status, stderr } = await remote(['apply', '-f', 'absent.yaml', '--json'])

  expect(status).toBe(2)
  expect(JSON.parse(stderr.trim().split('\n').at(-1)!).error).toMatchObject({
    message: expect.stringContaining('cannot read absent.yaml: there is no such file'),
  })
})

test('Ctrl-C ends the command on the jump host', async () => {
  const ports = ['dhcp', 'tftp', 'http', 'https', 'health'].flatMap((name) => [`--${name}-port`, '0'])
  const words = ['serve-pxe', '--host=ssh://jump', '--bind-address', '127.0.0.1', ...ports]
  await using server = start(process.execPath, [BIN, ...words], options())
  await server.waitFor(/^ready$/m, 60_000)

  process.kill(server.pid, 'SIGINT')

  expect(await server.exited).toEqual({ status: 0, signal: null })
  expect(server.output()).not.toContain('lost the connection')
})

test.each([
  ['machine render n1', 'cannot run "machine render"'],
  ['machine list --store-kubeconfig=evil.conf', 'cannot choose --store-kubeconfig'],
  ['support-bundle --unit ssh', 'cannot choose --unit'],
  ['machine list --state-dir /', 'this key is for the state in'],
])('a key that may only read is refused "%s"', async (line, message) => {
  await sshDoes(`${SERVE} --read-only --state-dir '${dir.join('state')}'`)

  expect(await remote(line.split(' '))).toMatchObject({ status: 2, stderr: expect.stringContaining(message) })
})

test.each([
  ['echo "sh: metalman: not found" >&2; exit 127', /cannot start metalman[^]*install it there/],
  [`echo 'error: there is no command "remote"' >&2; exit 2`, /too old for --host/],
  [`echo '{"metalman":"9.0.0","protocol":9}'; cat`, /has metalman 9\.0\.0, which cannot work with/],
  [`echo '{"metalman":"0.0.9","protocol":1}'; echo '{"gone":true}'; cat`, /^warning: .* runs metalman 0\.0\.9/],
])('a jump host that answers with %s says what is wrong', async (script, message) => {
  await sshDoes(script)

  expect(await remote(['machine', 'list'])).toMatchObject({ status: 1, stderr: expect.stringMatching(message) })
})
