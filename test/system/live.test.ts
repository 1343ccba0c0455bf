import { chmod, readdir, readFile, stat, truncate } from 'node:fs/promises'
import { join } from 'node:path'
import { packagePath } from '../../src/common/package-files.ts'
import { liveBoot, liveIgnition } from '../../src/images/systems/live.ts'
import { run } from '../support/cli.ts'
import { tempDir } from '../support/files.ts'
import { serveHttp } from '../support/memory-registry.ts'
import { mustRun } from '../support/process.ts'
import { firstBoot, ignitionProgram } from '../support/real-ignition.ts'

const INSTALLER = packagePath('templates', 'installer')
const IMAGE = '/install/files/4230.2.1/flatcar_production_image.bin.bz2'

// Each stand-in records its arguments and the disk's label at that moment, and takes only the real program's options.
const RECORD = `#!/bin/bash
echo "$(printf '%s|' "$@")$(blkid -p -o value -s LABEL "$DISK")" >>"$TEST/calls"`
const FAIL_ON_REQUEST = `[ -z "$BREAK" ] || { echo "$BREAK" >&2; exit 1; }`
const STAND_INS = {
  'bin/flatcar-install': `${RECORD}
while getopts V:B:C:DI:d:o:c:e:i:t:b:k:f:nusyvh option; do
  case $option in i | k) [ -s "$OPTARG" ] || exit 1 ;; y) exit 0 ;; '?') exit 1 ;; esac
done
${FAIL_ON_REQUEST}`,
  'bin/coreos-installer': `${RECORD}
[ "$1" != --version ] || exit 0
getopt -Q -o '' -l offline,ignition-file:,copy-network,network-dir: -- "$@" || exit 2
${FAIL_ON_REQUEST}`,
  'bin/udevadm': '#!/bin/sh',
  // The machine has the test's two disks, and no others.
  'bin/blkid': `#!/bin/sh
case $* in -p*) exec /usr/sbin/blkid "$@" ;; esac
exec /usr/sbin/blkid "$@" "$DISK" "$OTHER"`,
}
const WRITE = `set -eu
. "$HERE/common.sh"; WORK=$TEST/work
kernel_argument() { echo "$CMDLINE" | tr ' ' '\\n' | field "metalman\\\\.$1"; }
. "$HERE/server.sh"; . "$HERE/disk.sh"; . "$HERE/write-$METHOD.sh"
inspect_disk; write_system`

async function liveMachine({ label = 'old', otherLabel = 'data', sector = 512, missing = '' } = {}) {
  const dir = await tempDir({ ...STAND_INS, calls: '', 'work/config/config.ign': '{}', a: '', b: '' })
  for (const name of Object.keys(STAND_INS)) await chmod(dir.join(name), 0o755)
  const attach = async (name: string, itsLabel: string) => {
    await truncate(dir.join(name), 16 * 1024 * 1024)
    await mustRun('mkfs.ext4', ['-q', '-b', '4096', '-L', itsLabel, dir.join(name)])
    return (await mustRun('losetup', ['-f', '--show', '-b', String(sector), dir.join(name)])).trim()
  }
  const [disk, other] = [await attach('a', label), await attach('b', otherLabel)]
  const server = await serveHttp((request, response) =>
    response.writeHead(request.url === missing ? 404 : 200).end('content'),
  )
  const url = `http://${server.host}`
  const common = { HERE: INSTALLER, TEST: dir.path, DISK: disk, OTHER: other, HTTP_URL: url, PROVISIONER: 'ignition' }
  return {
    disk,
    other,
    url,
    work: dir.join('work'),
    write: (METHOD: string, extra = {}) => {
      const PATH = `${dir.join('bin')}:${process.env.PATH}`
      return run('sh', ['-c', WRITE], { env: { PATH, METHOD, VERSION: '4230.2.1', CMDLINE: '', ...common, ...extra } })
    },
    calls: async () => (await readFile(dir.join('calls'), 'utf8')).split('\n').slice(0, -1),
    labels: () =>
      Promise.all(
        [disk, other].map(async (at) => (await run('blkid', ['-p', '-ovalue', '-sLABEL', at])).stdout.trim()),
      ),
    async [Symbol.asyncDispose]() {
      await server.stop()
      await mustRun('losetup', ['-d', disk, other])
      await dir[Symbol.asyncDispose]()
    },
  }
}

beforeAll(ignitionProgram, 300_000)

test('Ignition places the whole installer and enables a unit that systemd accepts', async () => {
  await using machine = await firstBoot(liveIgnition())
  for (const name of ['fetch', 'files'] as const) {
    await using stage = machine.stage(name)
    expect((await stage.exited).status === 0 ? 'succeeded' : stage.output()).toBe('succeeded')
  }
  const placed = (...path: string[]) => readFile(join(machine.root, ...path), 'utf8')
  for (const name of await readdir(INSTALLER)) {
    expect(await placed('opt/metalman', name)).toBe(await readFile(join(INSTALLER, name), 'utf8'))
  }
  expect(await placed('etc/systemd/system-preset/20-ignition.preset')).toBe('enable metalman-install.service\n')
  const unit = 'etc/systemd/system/metalman-install.service'
  expect(await placed(/^ExecStart=\S+ (\S+)$/m.exec(await placed(unit))![1]!)).toContain('"$HERE/install"')
  expect(await run('systemd-analyze', ['verify', join(machine.root, unit)])).toMatchObject({ status: 0, stderr: '' })
})

test('systemd reads the live kernel line as a static address on the card that booted', async () => {
  await using root = await tempDir()
  const lease = { mac: '52:54:00:12:34:56', ipv4: '192.0.2.10', subnetMask: '255.255.254.0', dns: ['192.0.2.53'] }
  const boot = liveBoot(
    { id: '', method: 'flatcar', minimumDiskBytes: 0 },
    { serveUrl: 'http://192.0.2.1', nic: lease },
  )
  await mustRun('/lib/systemd/systemd-network-generator', [`--root=${root.path}`, '--', ...boot.arguments.split(' ')])
  const units = await mustRun('sh', ['-c', 'cat run/systemd/network/*metalman0.*'], { cwd: root.path })
  expect(units).toMatch(/MACAddress=52:54:00:12:34:56\s+\[Link]\s+Name=metalman0\n/)
  expect(units).toMatch(/Name=metalman0\n[^]*DHCP=no\n[^]*DNS=192.0.2.53\n[^]*Address=192.0.2.10\/23\n/)
})

test.each([
  [0, 0, 'installed\n'],
  [1, 1, 'installed\nmetalman: rebooting in 60 seconds\nslept 60\n'],
])('an install that ends with %i lets the live system reboot', async (outcome, status, output) => {
  await using dir = await tempDir({
    start: await readFile(packagePath('templates/live/start')),
    'common.sh': await readFile(join(INSTALLER, 'common.sh')),
    'devices.sh': 'wait_for_disks() { :; }; sleep() { echo "slept $1"; }',
    install: `echo installed; exit ${outcome}`,
  })
  expect(await run('sh', [dir.join('start')])).toEqual({ status, stdout: output, stderr: '' })
})

test('flatcar-install is rehearsed, and then run on the cleared disk with the server as its mirror', async () => {
  await using machine = await liveMachine({ label: 'ROOT' })
  expect(await machine.write('flatcar')).toMatchObject({ status: 0, stderr: '' })
  const { disk, url, work } = machine
  const options = `-o||-k|${work}/signing-key.asc|-i|${work}/config/config.ign`
  const call = `-d|${disk}|-b|${url}/install/files|-V|4230.2.1|${options}|`
  expect(await machine.calls()).toEqual([`${call}-y|ROOT`, call])
  expect(await machine.labels()).toEqual(['', 'data'])
})

test('coreos-installer runs offline on the cleared disk', async () => {
  await using machine = await liveMachine({ label: 'boot', otherLabel: 'my boot' })
  expect(await machine.write('fcos')).toMatchObject({ status: 0, stderr: '' })
  expect(await machine.calls()).toEqual([
    '--version|boot',
    `install|--offline|--ignition-file|${machine.work}/config/config.ign|${machine.disk}|`,
  ])
  expect(await machine.labels()).toEqual(['', 'my boot'])
})

test('the first boot of Fedora CoreOS needs no DHCP when the machine has an address of ours', async () => {
  await using machine = await liveMachine()
  const settings = ['mac=52:54:00:12:34:56', 'ip=192.0.2.10/24', 'gateway=192.0.2.1', 'dns=192.0.2.53,2001:db8::53']
  const CMDLINE = settings.map((setting) => `metalman.${setting}`).join(' ')
  expect(await machine.write('fcos', { CMDLINE })).toMatchObject({ status: 0, stderr: '' })
  expect((await machine.calls())[1]).toContain(`|--copy-network|--network-dir|${machine.work}/network|${machine.disk}|`)
  const profile = join(machine.work, 'network/metalman-first-boot.nmconnection')
  expect((await stat(profile)).mode & 0o777).toBe(0o600)
  expect(await readFile(profile, 'utf8')).toContain(
    'mac-address=52:54:00:12:34:56\n\n[ipv4]\nmethod=manual\naddress1=192.0.2.10/24,192.0.2.1\ndns=192.0.2.53;\n',
  )
})

test.each([
  ['flatcar', { sector: 4096 }, 'has 4096-byte sectors'],
  ['flatcar', { otherLabel: 'ROOT' }, 'is labelled ROOT'],
  ['flatcar', { otherLabel: 'OEM' }, 'is labelled OEM'],
  ['flatcar', { missing: IMAGE }, 'answered 404'],
  ['fcos', { otherLabel: 'boot' }, 'is labelled boot'],
])('%s with %j writes nothing', async (method, trouble: any, cause) => {
  await using machine = await liveMachine(trouble)
  expect(await machine.write(method)).toMatchObject({ status: 1, stderr: expect.stringContaining(cause) })
  expect(await machine.calls()).toEqual([])
  expect(await machine.labels()).toEqual(['old', trouble.otherLabel ?? 'data'])
})

test.each(['flatcar', 'fcos'])("a failure of %s's own installer fails the install, in its words", async (method) => {
  await using machine = await liveMachine()
  expect(await machine.write(method, { BREAK: 'I/O error' })).toMatchObject({ status: 1, stderr: 'I/O error\n' })
})
