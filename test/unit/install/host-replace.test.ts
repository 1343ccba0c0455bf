import { writeFile } from 'node:fs/promises'
import { gunzipSync } from 'node:zlib'
import { openStore } from '../../../src/store/open.ts'
import { BMC_LOGIN, startBmc } from '../../support/bmc.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { call, diskLine, fieldsOf, finishEvent, smallDisk, takeTicket } from '../../support/scripted-installer.ts'
import { startServePxe } from '../../support/serve.ts'
import { until } from '../../support/wait.ts'

const OURS = 'dhcpBootImageName: shim.efi\ninstaller: metalman\n'

/** One machine, whose address is this test's own, behind an emulated BMC. */
async function rackWith({ metadata = OURS, serverFlags = [], hasBmc = true } = {}) {
  const dir = await tempDir({
    'boot/metadata.yaml': metadata,
    'boot/shim.efi': 'loader',
    'boot/line.tmpl': '{{ .InstallRequested }} {{ .Installer.Arguments }}',
    'disk.raw': smallDisk(),
  })
  const stateDir = dir.join('state')
  const bmc = await startBmc({ on: true })
  const store = await openStore({ stateDir })
  const serve = (...ports) =>
    startServePxe({ stateDir, args: ['--operation-poll-interval', '50ms', ...serverFlags, ...ports] })
  let server = await serve()
  const metalman = (...args) => metalmanIn(stateDir)(args, { input: BMC_LOGIN.password })
  const access = hasBmc ? ['--bmc', bmc.url, '--bmc-username', BMC_LOGIN.username, '--bmc-password-stdin'] : []
  const images = ['--image', dir.join('disk.raw'), '--netboot-image', `dir:${dir.join('boot')}`]
  const identity = ['--mac', '52:54:00:00:00:01', '--ip', '127.0.0.1/8']
  const url = server.summary.serveUrl
  const status = async () => (await store.get('Machine', 'n1'))?.status
  return {
    dir,
    bmc,
    store,
    url,
    metalman,
    status,
    log: () => server.log(),
    create: (...more) => metalman('machine', 'create', 'n1', ...identity, ...images, ...access, ...more),
    stage: (name) =>
      until(`stage ${name}`, async () =>
        (await store.list('MachineOperation')).some((each) => each.status?.targets[0].stage === name),
      ),
    phase: (name) => until(`phase ${name}`, async () => (await status())?.phase === name),
    isOfferedInstaller: async () => (await call(`${url}/shim.efi`)).status === 200,
    async restart() {
      await server.stop('SIGKILL')
      server = await serve('--http-port', String(server.ports.http), '--https-port', String(server.ports.https))
    },
    async [Symbol.asyncDispose]() {
      for (const each of [server, bmc, store, dir]) await each[Symbol.asyncDispose]()
    },
  }
}

test('--provision installs once, through a server that is killed before and after the write', async () => {
  await using rack = await rackWith()
  const waiting = rack.create('--disk', 'serial=S2', '--provision', '--wait')
  await rack.stage('WaitingInstaller')
  await until('the loader', rack.isOfferedInstaller)
  expect((await call(`${rack.url}/line`)).text).toBe(
    `true initrd=initrd metalman.url=${rack.url} metalman.mac=52:54:00:00:00:01 metalman.ip=127.0.0.1/8`,
  )
  const { ask, ticket } = await takeTicket(rack.url)
  const plan = await ask('plan', diskLine('sda', 'S1') + diskLine('sdb', 'S2'))
  expect(fieldsOf(plan.text)).toMatchObject({ disk: '/dev/sdb', method: 'image', provisioner: 'cloud-init' })

  await rack.restart()
  expect((await ask('layout')).text).toMatch(/^size 1048576\nchunk 0 /)
  const seed = (await ask('config/user-data')).text + (await ask('config/vendor-data')).text
  expect((await ask('report', 'stage=written\n')).status).toBe(200)
  await rack.restart()
  expect((await ask('report', 'stage=written\n')).status).toBe(200)
  expect(await rack.isOfferedInstaller()).toBe(false)
  expect((await call(`${rack.url}/install/ticket`)).status).toBe(404)
  expect((await ask('config/user-data')).status).toBe(404)

  await call(seed.match(/http:\/\/[^\s"']+first-boot[^\s"']+/)[0], { body: finishEvent('modules-final') })
  expect(await waiting).toMatchObject({ status: 0, stderr: expect.stringMatching(/n1: netbooting[^]*n1: done/) })
  expect(await rack.status()).toMatchObject({ phase: 'Provisioned', install: { disk: '/dev/sdb', stage: 'Done' } })
  expect((await ask('report', 'stage=written\n')).status).toBe(401)
  expect(await rack.create('--disk', 'serial=S2', '--provision', '--wait')).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('installed already'),
  })
  expect(rack.bmc.state.powerLog).toEqual(['ForceOff', 'On Pxe'])
  expect(JSON.stringify([rack.log(), await rack.status()])).not.toContain(ticket.token.split('~')[1])
})

test('registering a machine with an image neither powers it nor offers it anything', async () => {
  await using rack = await rackWith()
  await rack.create()
  await until('the machine to be known', async () => (await call(`${rack.url}/line`)).text.startsWith('false'))
  for (const path of ['shim.efi', 'install/ticket', 'install/files/data', 'disk.img.gz', 'pxe/disable']) {
    expect([path, (await call(`${rack.url}/${path}`)).status]).toEqual([path, 404])
  }
  expect(rack.bmc.requests).toEqual([])
})

test("without the install's token nothing is given or believed", async () => {
  await using rack = await rackWith()
  await rack.create('--provision')
  const { ask, ticket } = await takeTicket(rack.url)
  await ask('plan', diskLine('sda', 'S1'))
  for (const token of ['', 'n1~', `n1~${'0'.repeat(64)}`, `${ticket.token}0`]) {
    expect((await ask('config/user-data', undefined, token)).status).toBe(401)
    expect((await ask('report', 'stage=written\n', token)).status).toBe(401)
  }
  for (const path of ['pxe/disable', 'cloud-init/user-data', 'install/config/user-data']) {
    expect([path, (await call(`${rack.url}/${path}`)).status]).toEqual([path, 404])
  }
  expect((await call(`${rack.url}/install/first-boot?key=n1~0`, { body: finishEvent('modules-final') })).status).toBe(
    401,
  )
  expect((await rack.status()).install.stage).toBe('Writing')
})

test('two disks and no rule end the install with both listed; a rule and --provision again finish it', async () => {
  await using rack = await rackWith()
  const waiting = rack.create('--provision', '--wait')
  const { ask } = await takeTicket(rack.url)
  expect((await ask('plan', diskLine('sda', 'S1') + diskLine('sdb', 'S2'))).status).toBe(409)
  expect(await waiting).toMatchObject({ status: 1, stderr: expect.stringMatching(/sda.*S1[^]*sdb.*S2/) })
  expect(await rack.status()).toMatchObject({ phase: 'Failed', message: expect.stringContaining('was not touched') })
  expect(await rack.isOfferedInstaller()).toBe(false)

  await rack.metalman('machine', 'update', 'n1', '--disk', 'serial=S1')
  await rack.create('--disk', 'serial=S1', '--provision')
  await call(await (await takeTicket(rack.url)).install(), { body: finishEvent('modules-final') })
  await rack.phase('Provisioned')
})

test('a corrupt image fails before the BMC is contacted', async () => {
  await using rack = await rackWith()
  await writeFile(rack.dir.join('disk.raw'), '<html>Not Found</html>')
  expect(await rack.create('--provision', '--wait')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('disk.raw'),
  })
  expect(rack.bmc.requests).toEqual([])
})

test('an installer that fails, or never starts, gets a power cycle and a new token, up to the limit', async () => {
  await using rack = await rackWith({
    serverFlags: ['--operation-netboot-timeout', '3s', '--operation-max-attempts', '3'],
  })
  const waiting = rack.create('--provision', '--wait')
  const first = await takeTicket(rack.url)
  await first.ask('report', 'stage=failed\nmessage=no link\n')
  const second = await takeTicket(rack.url)
  expect((await first.ask('layout')).status).toBe(401)
  await second.ask('report', 'stage=failed\nmessage=no link\n')
  expect(await waiting).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('the installer did not start for 3s'),
  })
  expect(rack.bmc.state.powerLog.filter((entry) => entry === 'On Pxe')).toHaveLength(3)
  expect([await rack.isOfferedInstaller(), rack.bmc.state.sessions.size]).toEqual([false, 0])
})

test('a first boot that fails is reported, and brings no second install', async () => {
  await using rack = await rackWith()
  const waiting = rack.create('--provision', '--wait')
  await call(await (await takeTicket(rack.url)).install(), {
    body: finishEvent('modules-final/config-scripts_user', 'FAIL'),
  })
  expect(await waiting).toMatchObject({ status: 1, stderr: expect.stringContaining('config-scripts_user') })
  expect(await rack.create('--provision')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('machine repave n1'),
  })
  expect(rack.bmc.state.powerLog).toEqual(['ForceOff', 'On Pxe'])
})

test('repave needs --yes, waits for a hand where there is no BMC, and is disarmed by deleting it', async () => {
  await using rack = await rackWith({ hasBmc: false })
  await rack.create()
  expect((await rack.metalman('machine', 'repave', 'n1')).status).toBe(2)
  const { metadata } = JSON.parse((await rack.metalman('machine', 'repave', 'n1', '--yes', '--json')).stdout)
  await until('the loader', rack.isOfferedInstaller)
  await until('the call for a hand', async () =>
    JSON.stringify(await rack.store.list('MachineOperation')).includes('power it on'),
  )
  expect(await rack.metalman('machine', 'repave', 'n1', '--yes')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('already installing'),
  })
  await rack.metalman('operation', 'delete', metadata.name, '--yes')
  expect((await call(`${rack.url}/install/ticket`)).status).toBe(404)
  await rack.phase('Failed')
  await until('the loader to be withdrawn', async () => !(await rack.isOfferedInstaller()))
  expect((await rack.store.list('Secret')).filter(({ type }) => type?.includes('install'))).toEqual([])
})

test('a netboot image with its own installer uses the older routes, only while it installs', async () => {
  await using rack = await rackWith({ metadata: 'dhcpBootImageName: shim.efi\n' })
  const waiting = rack.create('--boot-protocol', 'http', '--provision', '--wait')
  await rack.stage('WaitingInstaller')
  expect([rack.bmc.state.powerLog.at(-1), rack.bmc.state.boot.HttpBootUri]).toEqual([
    'On UefiHttp',
    `${rack.url}/shim.efi`,
  ])
  expect((await call(`${rack.url}/install/ticket`)).status).toBe(404)
  expect(gunzipSync((await call(`${rack.url}/disk.img.gz`)).bytes).equals(smallDisk())).toBe(true)
  expect((await call(`${rack.url}/pxe/disable`)).status).toBe(200)
  expect((await call(`${rack.url}/cloud-init/user-data`)).text).toBe('#cloud-config\n')
  expect((await call(`${rack.url}/cloudinit/log`, { body: 'junk' })).status).toBe(200)
  await call(`${rack.url}/cloudinit/log`, { body: finishEvent('modules-final', 'success') })
  expect((await waiting).status).toBe(0)
  expect((await call(`${rack.url}/cloud-init/user-data`)).status).toBe(404)
})

test('a disk rule that such an image cannot follow is refused before the BMC is contacted', async () => {
  await using rack = await rackWith({ metadata: 'dhcpBootImageName: shim.efi\n' })
  const { status, stderr } = await rack.create('--disk', 'serial=S1', '--provision', '--wait')
  expect([status, stderr, rack.bmc.requests]).toEqual([1, expect.stringContaining('cannot follow the disk rule'), []])
})
