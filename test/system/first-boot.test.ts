import { existsSync } from 'node:fs'
import { mkdir, readFile, readlink, stat, symlink } from 'node:fs/promises'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { gzipSync } from 'node:zlib'
import { parse } from 'yaml'
import { run } from '../support/cli.ts'
import { debianArchive } from '../support/debian.ts'
import { tempDir } from '../support/files.ts'
import { filesFor, machineWith } from '../support/first-boot.ts'
import { cachedFixture } from '../support/fixture-cache.ts'
import { sshPublicKey } from '../support/machines.ts'
import { createNamespace } from '../support/netns.ts'
import { mustRun } from '../support/process.ts'
import { firstBoot } from '../support/real-ignition.ts'

const HOST = fileURLToPath(new URL('fixtures/cloud-init-host.sh', import.meta.url))
const SCRIPT = fileURLToPath(new URL('../../templates/first-boot/report-first-boot.sh', import.meta.url))
const [OURS, THEIRS, OPS] = ['ours', 'theirs', 'ops'].map(sshPublicKey)
const UNIT = '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n'
const additions = {
  files: [{ path: '/etc/added/key', mode: 0o600, bytes: Buffer.from([0, 255, 10]) }],
  units: [{ name: 'added.service', contents: UNIT, enabled: true }],
}

const CONFIGS = [
  `---
#cloud-config
vendor_data: {enabled: false}
final_message: first
users: [{name: ops, ssh_authorized_keys: ["${OPS}"]}]
ssh_authorized_keys: ["${THEIRS}"]
write_files: [{path: /etc/theirs, content: "sésame", permissions: '0640'}]
runcmd: [echo one >>/etc/order]
`,
  '#!/bin/sh\necho script-é >>/etc/order\n',
  `Content-Type: multipart/mixed;
 boundary="b"
MIME-Version: 1.0

--b
Content-Type: text/cloud-config
Content-Transfer-Encoding: quoted-printable

runcmd: [echo two=3D=
2 >>/etc/order]
--b
Content-Type: application/x-gzip
Content-Transfer-Encoding: base64

${gzipSync('#!/bin/sh\necho zipped >>/etc/order\n').toString('base64')}
--b--
`,
  '## template: jinja\n#cloud-config\nfinal_message: last\nruncmd:\n  - echo {{ v1.local_hostname }} >>/etc/order\n',
  '#cloud-config-archive\n- "#cloud-config\\nruncmd: [echo archive >>/etc/order]"\n',
  '#cloud-config\nmerge_how: dict(recurse_list)+list(append)\nruncmd: [echo own-rule >>/etc/order]\n',
  '#cloud-config\n# nothing yet\n',
]

const INSPECT = `mkdir /mnt/$1; cd /mnt/$1
cp -a /etc/order /etc/theirs /etc/added/key /etc/hostname /etc/systemd/system/added.service /var/log/systemctl .
cp /var/lib/cloud/instance/cloud-config.txt /var/lib/cloud/data/result.json /mnt/events .
cat /etc/systemd/network/10-cloud-init-*.network >networks
for user in debian ops; do cp /home/$user/.ssh/authorized_keys $user; done
cloud-init schema --config-file cloud-config.txt
cloud-init schema --config-file /mnt/seed/vendor-data
if cloud-init schema --help | grep -q schema-type; then
  cloud-init schema --schema-type network-config --config-file /mnt/seed/network-config
  cloud-init schema --system
fi
`

const LISTENER = `require('node:http').createServer(async (request, response) => {
  const event = JSON.parse(Buffer.concat(await request.toArray()))
  const line = [request.url, event.event_type, event.name, event.result].join(' ')
  require('node:fs').appendFileSync(process.argv[1], line + '\\n')
  response.end()
}).listen(8880, '127.0.0.1', () => console.log('listening'))`

test.each(['bookworm', 'trixie'])(
  "cloud-init of %s applies our settings and all of the operator's, and reports its first boot only",
  async (suite) => {
    const cloudInit = await cachedFixture('cloud-init', [suite], async (folder) => {
      await using archive = await debianArchive(suite)
      await archive.unpack(['cloud-init'], folder)
    })
    const seed = await filesFor(machineWith(CONFIGS, { sshAuthorizedKeys: [OURS] }), 'cloud-init', { additions })
    const seedFiles = Object.entries(seed).map(([name, text]) => [`seed/${name}`, text])
    await using work = await tempDir({ ...Object.fromEntries(seedFiles), 'inspect.sh': INSPECT })
    await using namespace = await createNamespace()
    const cards = 'ip link add eno1 address 52:54:00:12:34:56 type veth peer name eno2 address 52:54:00:12:34:57'
    await using listener = namespace.start(process.execPath, ['-e', LISTENER, work.join('events')])
    await listener.waitFor('listening')
    const isolated = `${cards} && exec unshare --mount --uts --pid --fork --kill-child sh "$@"`
    await using host = namespace.start('sh', ['-c', isolated, 'sh', HOST, cloudInit, work.path])
    expect((await host.exited).status === 0 ? 'booted' : host.output()).toBe('booted')

    const read = (name, boot = '1') => readFile(work.join(boot, name), 'utf8')
    expect(JSON.parse(await read('result.json')).v1.errors).toEqual([])
    expect(await read('order')).toBe('script-é\nzipped\none\ntwo=2\nn1\narchive\nown-rule\n')
    expect(parse(await read('cloud-config.txt')).final_message).toBe('last')
    expect(await read('hostname')).toBe('n1\n')
    expect(new Set((await read('debian')).trim().split('\n'))).toEqual(new Set([OURS, THEIRS]))
    expect(await read('ops')).toContain(OPS)
    expect(await read('theirs')).toBe('sésame')
    expect(await readFile(work.join('1/key'))).toEqual(additions.files[0].bytes)
    expect((await stat(work.join('1/key'))).mode & 0o777).toBe(0o600)
    expect(await read('added.service')).toBe(UNIT)
    expect(await read('systemctl')).toContain('daemon-reload\nenable --now --no-block -- added.service\n')
    expect((await read('networks')).split('\n')).toEqual(
      expect.arrayContaining(['Name=eno1', 'Address=192.0.2.10/24', 'Gateway=192.0.2.1', 'Name=eno2', 'DHCP=ipv4']),
    )
    expect(await read('events')).toMatch(/ finish init-network SUCCESS\n.*\/r\?key=k finish modules-final SUCCESS\n$/s)
    expect(await read('events', '2')).toBe(await read('events'))
  },
  400_000,
)

test('Ignition writes the additions and enables a report unit that systemd can order', async () => {
  await using machine = await firstBoot((await filesFor(machineWith([]), 'ignition', { additions }))['config.ign'])
  for (const name of ['fetch', 'files'] as const) {
    await using stage = machine.stage(name)
    expect((await stage.exited).status === 0 ? 'done' : stage.output()).toBe('done')
  }
  const at = (path) => join(machine.root, 'etc', path)
  expect(await readFile(at('added/key'))).toEqual(additions.files[0].bytes)
  expect(await readFile(at('metalman/report-url'), 'utf8')).toBe('http://127.0.0.1:8880/r?key=k\n')
  expect((await stat(at('metalman/report-url'))).mode & 0o777).toBe(0o600)
  expect(await readFile(at('metalman/report-first-boot.sh'))).toEqual(await readFile(SCRIPT))

  await mustRun('systemctl', [`--root=${machine.root}`, 'preset-all'])
  for (const unit of ['added.service', 'metalman-first-boot.service']) {
    expect(await readlink(at(`systemd/system/multi-user.target.wants/${unit}`))).toContain(unit)
  }
  const env = { ...process.env, SYSTEMD_UNIT_PATH: `${at('systemd/system')}:` }
  const { stderr } = await run('systemd-analyze', ['verify', '--man=no', 'multi-user.target'], { env })
  expect(stderr).not.toMatch(/metalman|cycle/)
}, 400_000)

describe.each([
  ['curl', ['curl']],
  ['bash alone', []],
])('the report script with %s', (_, extra) => {
  async function report(statuses) {
    const requests: unknown[] = []
    const server = createServer(async (request, response) => {
      requests.push({ url: request.url, ...JSON.parse(Buffer.concat(await request.toArray()).toString()) })
      const status = statuses[requests.length - 1]
      if (status) response.writeHead(status).end()
      else request.socket.destroy()
    })
    await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve))
    try {
      await using dir = await tempDir({
        url: `http://127.0.0.1:${(server.address() as any).port}/r?key=s3cret&a=%20\n`,
      })
      await mkdir(dir.join('bin'))
      for (const name of ['cut', 'tr', 'rm', 'sleep', ...extra])
        await symlink(`/usr/bin/${name}`, dir.join('bin', name))
      const systemctl = String.raw`systemctl() { printf '%s\n' 'a.service loaded failed' 'b\x2d.mount loaded failed'; }`
      const args = ['-c', `${systemctl}; . "$0"`, SCRIPT, dir.join('url')]
      const { status, stdout, stderr } = await run('/bin/bash', args, { env: { PATH: dir.join('bin') } })
      expect(stdout + stderr).not.toContain('s3cret')
      return { status, requests, runsAgain: existsSync(dir.join('url')) }
    } finally {
      server.close()
    }
  }

  const event = {
    url: '/r?key=s3cret&a=%20',
    event_type: 'finish',
    result: 'SUCCESS',
    name: 'first-boot',
    description: 'first boot finished, with failed units: a.service bx2d.mount',
  }

  test('tries until the report is taken, and never after', async () => {
    expect(await report([0, 503, 200])).toEqual({ status: 0, requests: [event, event, event], runsAgain: false })
  }, 30_000)

  test('stops when the server says that the install is over', async () => {
    expect(await report([403])).toEqual({ status: 1, requests: [event], runsAgain: false })
  })
})
