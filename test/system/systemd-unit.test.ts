import { chmod, chown, cp, mkdir, writeFile } from 'node:fs/promises'
import { metalmanIn, run } from '../support/cli.ts'
import { tempDir } from '../support/files.ts'
import { createNetwork } from '../support/netns.ts'
import { startServePxe } from '../support/serve.ts'

const NOBODY = 65_534
const FLAGS = ['--dhcp-interface', 'br0', '--floating-ip', '10.77.0.9']

async function printUnit(dir, ...flags: string[]) {
  const { stdout } = await metalmanIn(dir.join('state'))(['deploy', 'systemd', '--', ...flags])
  await writeFile(dir.join('metalman.service'), stdout)
  return stdout
}

test('systemd accepts the unit, rates it well, and reads a hostile flag as one word', async () => {
  await using dir = await tempDir()
  await printUnit(dir, ...FLAGS, '--default-netboot-image', 'dir:/srv/a "b" ; %h \\')
  const analyze = (words: string[], env = {}) =>
    run('systemd-analyze', [...words, dir.join('metalman.service')], { env: { ...process.env, ...env } })

  expect(await analyze(['verify'])).toEqual({ status: 0, stdout: '', stderr: '' })
  expect(await analyze(['security', '--offline=true', '--threshold=30'])).toMatchObject({ status: 0 })
  const { stdout } = await analyze(['verify'], { SYSTEMD_LOG_LEVEL: 'debug' })
  expect(stdout).toContain('--default-netboot-image "dir:/srv/a \\"b\\" ; %h \\\\"\n')
})

test("a server without root gives a lease and holds its address, with the unit's capabilities alone", async () => {
  await using dir = await tempDir()
  await using network = await createNetwork()
  const client = await network.addHost({ mac: '52:54:00:00:00:01' })
  const granted = /^AmbientCapabilities=(.*)$/m.exec(await printUnit(dir, ...FLAGS))![1]
  const caps = ['-all', ...granted.toLowerCase().replaceAll('cap_', '+').split(' ')].join(',')
  // The checkout may lie where that user cannot read.
  for (const part of [
    'bin',
    'dist',
    'templates',
    'package.json',
    'oclif.manifest.json',
    'node_modules/koffi',
    'node_modules/@koromix',
    'node_modules/@photostructure',
    'node_modules/node-gyp-build',
  ]) {
    await cp(part, dir.join('package', part), { recursive: true })
  }
  await chmod(dir.path, 0o755)
  await mkdir(dir.join('state'))
  await chown(dir.join('state'), NOBODY, NOBODY)
  const limits = ['inh-caps', 'ambient-caps', 'bounding-set'].map((set) => `--${set}=${caps}`)
  const words = [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups', '--no-new-privs', ...limits]
  const command = ['setpriv', ...words, process.execPath, dir.join('package/bin/run.js')]
  await using _server = await startServePxe({ stateDir: dir.join('state'), namespace: network, command, args: FLAGS })
  await metalmanIn(dir.join('state'))([
    'machine',
    'create',
    'n1',
    '--mac',
    '52:54:00:00:00:01',
    '--ip',
    '10.77.0.50/24',
  ])

  const { stderr } = await client.run('udhcpc', [
    '-f',
    '-q',
    '-n',
    '-i',
    'eth0',
    '-T',
    '1',
    '-t',
    '5',
    '-s',
    '/bin/true',
  ])

  expect(stderr).toContain('lease of 10.77.0.50 obtained from 10.77.0.9')
  expect(await network.ip('address')).toContain('10.77.0.9/32')
})
