// There is no Mac to test on: these runs are told that they are on one, and find no /proc or /sys.
import { readFileSync } from 'node:fs'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { butaneFile } from '../../support/payloads.ts'

const { commands } = JSON.parse(readFileSync(new URL('../../../oclif.manifest.json', import.meta.url), 'utf8'))
const PRETEND = `
  const fs = require('fs')
  Object.defineProperty(process, 'platform', { value: 'darwin' })
  const hidden = (path) => (/^\\/(proc|sys)\\b/.test(path) ? '/no-such-folder' + path : path)
  for (const owner of [fs, fs.promises]) {
    for (const name of Object.keys(owner).filter((key) => /^(readFile|readlink|readdir|open|stat)(Sync)?$/.test(key))) {
      const real = owner[name]
      owner[name] = (path, ...rest) => real(hidden(path), ...rest)
    }
  }
  require('module').syncBuiltinESMExports()`

let dir
beforeEach(async () => {
  dir = await tempDir({ 'mac.cjs': PRETEND, 'a.bu': butaneFile('/etc/motd', 'inline: hello') })
})
afterEach(() => dir[Symbol.asyncDispose]())

function metalman(line: string) {
  // SQLite's addon has to be the one that this host can load.
  const env = { NODE_OPTIONS: `--require "${dir.join('mac.cjs')}"`, npm_config_platform: process.platform }
  return metalmanIn(dir.join('state'))(line.split(' '), { cwd: dir.path, env })
}

test.each(['serve-pxe', 'doctor', 'deploy systemd', 'image bundle', 'lab status'])('%s says so', async (command) => {
  expect(commands).toHaveProperty([command.replace(' ', ':')])
  expect(await metalman(command)).toEqual({
    status: 1,
    stdout: '',
    stderr: expect.stringMatching(
      `^error: "${command}" needs Linux, and this is macOS: .+\n  hint: .*--host ssh://.*\n$`,
    ),
  })
})

test('a command that needs Linux still has its help', async () => {
  expect(await metalman('serve-pxe --help')).toMatchObject({ status: 0, stdout: expect.stringContaining('--dhcp-') })
})

test('a config is rendered', async () => {
  const { stdout } = await metalman('ignition render a.bu')
  expect(JSON.parse(stdout).storage.files[0].path).toBe('/etc/motd')
})

test('a machine is stored and read back', async () => {
  expect(await metalman('machine create n1 --mac 52:54:00:00:00:01')).toMatchObject({ status: 0 })
  expect(JSON.parse((await metalman('machine list --json')).stdout)).toMatchObject([{ metadata: { name: 'n1' } }])
})
