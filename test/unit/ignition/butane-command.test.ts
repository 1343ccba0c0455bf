import { readdir, readFile, stat, symlink } from 'node:fs/promises'
import { BIN, cleanEnvironment, metalmanIn, run } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'

const FCOS = 'variant: fcos\nversion: 1.5.0\n'
const FILES = {
  'user.bu': `${FCOS}passwd: {users: [{name: "{{ .Vars.user }}"}]}`,
  'warns.bu': `${FCOS}storge: {}`,
  'worker.bu':
    'variant: openshift\nversion: 4.14.0\nmetadata: {name: a, labels: {machineconfiguration.openshift.io/role: w}}',
}

let folder
beforeEach(async () => (folder = await tempDir(FILES)))
afterEach(() => folder[Symbol.asyncDispose]())

describe('through a link named butane', () => {
  beforeEach(() => symlink(BIN, folder.join('butane')))
  const shell = (script) =>
    run('sh', ['-c', `umask 022; butane() { "$0" ./butane "$@"; }; ${script}`, process.execPath], {
      cwd: folder.path,
      env: cleanEnvironment(folder.join('state')),
    })

  test('the openshift variant gives a MachineConfig, in a file that others can read', async () => {
    expect(await shell('butane -sp -d missing -o out <worker.bu')).toEqual({ status: 0, stdout: '', stderr: '' })
    expect(await readFile(folder.join('out'), 'utf8')).toContain('\nkind: MachineConfig\n')
    expect((await stat(folder.join('out'))).mode & 0o777).toBe(0o644)
  })

  test('a bad config exits 1, and a bad command line 2', async () => {
    expect(await shell('butane -s warns.bu')).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining('strict mode'),
    })
    expect(await shell('butane a b')).toMatchObject({ status: 2, stdout: '' })
  })

  test("the help and the version are butane's", async () => {
    const { stdout } = await shell('butane --version; butane -h')
    expect(stdout).toMatch(/^Butane 0\.29\.0 \(metalman .*\nUsage: butane /)
  })
})

describe('ignition render', () => {
  const metalman = (line) => metalmanIn(folder.join('state'))(line.split(' '), { cwd: folder.path })

  test("takes butane's flags, and with --check writes nothing", async () => {
    const line = 'ignition render -scrp --color --raw-errors -d . -o out --input worker.bu'
    expect(await metalman(line)).toEqual({ status: 0, stdout: '', stderr: '' })
    expect((await readdir(folder.path)).sort()).toEqual(Object.keys(FILES))
  })

  test('--machine-config --json prints the object', async () => {
    const { stdout } = await metalman('ignition render worker.bu --machine-config --json')
    expect(JSON.parse(stdout)).toMatchObject({
      kind: 'MachineConfig',
      spec: { config: { ignition: { version: '3.4.0' } } },
    })
  })

  test('a file is a template only with --var', async () => {
    expect((await metalman('ignition render --var user=a user.bu')).stdout).toContain('"name":"a"')
    expect((await metalman('ignition render user.bu')).stdout).toContain('"name":"{{ .Vars.user }}"')
  })

  test("with --machine, a template also sees the machine's values", async () => {
    await metalman('machine create n1 --mac 52:54:00:00:00:01 --var user=own')
    expect((await metalman('ignition render --machine n1 --var other=x user.bu')).stdout).toContain('"name":"own"')
  })
})
