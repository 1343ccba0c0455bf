// Virtual media between the server and an emulated BMC. xorriso, mtools and cpio read the image.
import { writeFile } from 'node:fs/promises'
import { ended, type Fleet, startFleet } from '../support/fleet.ts'
import { mustRun } from '../support/process.ts'
import { call, diskLine, fieldsOf } from '../support/scripted-installer.ts'

const BY_MEDIA = '--boot-protocol VirtualMedia --provision'

async function inserted(fleet: Fleet, flags = '') {
  expect(await fleet.import(`${BY_MEDIA} ${flags}`)).toMatchObject({ status: 0 })
  await fleet.stage('n1', 'WaitingInstaller')
  return fleet.boxes[0].bmc.state.media!
}

async function shell(fleet: Fleet, url: string, script: string) {
  await writeFile(fleet.dir.join('cd.iso'), (await call(url)).bytes)
  const unpack = 'rm -rf cd; xorriso -osirrox on -indev cd.iso -extract / cd 2>/dev/null; cd cd'
  return mustRun('sh', ['-ec', `${unpack}; ${script}`], { cwd: fleet.dir.path })
}

test('the image is a bootable CD, the same after an edit and a restart, and gone after a cancel', async () => {
  await using fleet = await startFleet({ size: 1 })
  const url = await inserted(fleet)
  const { bmc } = fleet.boxes[0]
  const { bytes } = await call(url)

  const read = 'cmp INITRD ../boot/initrd; fsck.fat -n EFI.IMG; mdir -b -i EFI.IMG ::EFI/BOOT; cat GRUB/GRUB.CFG'
  expect(await shell(fleet, url, read)).toMatch(/BOOTX64.EFI[^]*linux \/vmlinuz .* metalman.ip=127.0.1.1\/8/)
  expect(await shell(fleet, url, 'xorriso -indev ../cd.iso -report_el_torito plain 2>&1')).toMatch(
    /boot img : +1 +UEFI +y/,
  )
  expect(bmc.state.powerLog).toEqual(['On Cd'])
  await fleet.metalman('machine update n1 --kernel-arg later')
  await fleet.restart()
  const part = await call(url, { headers: { Range: 'bytes=40001-' } })
  expect([part.status, part.bytes.equals(bytes.subarray(40_001))]).toEqual([206, true])
  expect((await call(url.replace(/media\/./, (head) => (head.endsWith('0') ? 'media/1' : 'media/0')))).status).toBe(404)
  expect(await fleet.metalman('machine delete n1 --yes')).toMatchObject(ended(1, /operation cancel/))

  await fleet.metalman(`operation cancel ${(await fleet.json('operation list'))[0].metadata.name} --yes`)
  await fleet.idle()
  expect([bmc.state.media, bmc.state.boot.BootSourceOverrideTarget]).toEqual([undefined, 'None'])
  await fleet.until('the URL to end', async () => (await call(url)).status === 404)
  const shown = [fleet.server().log(), JSON.stringify(await fleet.json('machine explain n1'))]
  expect(shown.join()).not.toContain(url.split('/')[4])
})

test('its installer is known by what the CD holds, from any address, and a failure shows its log', async () => {
  await using fleet = await startFleet({ size: 1, args: ['--operation-max-attempts', '1'] })
  const { key, url, ca, token } = fieldsOf(
    await shell(fleet, await inserted(fleet), 'cpio -i --to-stdout <SLOT 2>/dev/null'),
  )
  const ticket = (options: object) => call(`${fleet.server().summary.serveUrl}/install/ticket`, options)
  const ask = (path: string, body: string) =>
    call(`${url}/install/${path}`, { body, ca: atob(ca), headers: { Authorization: `Bearer ${token}` } })

  expect((await ticket({ localAddress: '127.0.1.1' })).status).toBe(404)
  const answer = await ticket({ localAddress: '127.0.9.9', headers: { 'X-Metalman-Media': key } })
  expect([answer.status, fieldsOf(answer.text).token]).toEqual([200, undefined])
  expect((await ask('plan', diskLine('sda', 'S1'))).status).toBe(200)
  await ask('log', 'kernel: \x1b[31msda: I/O error\n')
  await ask('report', 'stage=failed\nmessage=writing\n')
  await fleet.idle()

  expect(fleet.boxes[0].bmc.state.media).toBeUndefined()
  expect((await fleet.metalman('machine explain n1')).stdout).toMatch(/installer's log.*\n  kernel: sda: I\/O error\n/)
})

test('the token of a machine that must use its TPM is not on the CD', async () => {
  await using fleet = await startFleet({ size: 1 })
  const slot = await shell(fleet, await inserted(fleet, '--tpm required'), 'cpio -i --to-stdout <SLOT 2>/dev/null')
  expect(Object.keys(fieldsOf(slot))).toEqual(['key', 'url', 'ca'])
})

test.each([
  ['media-image-only', 'http:'],
  ['media-needs-everything', 'http:'],
  ['media-fails-once', 'http:'],
  ['media-https-only', 'https:'],
] as const)("a BMC with %s takes it over %s, in place of another's image", async (behaviour, protocol) => {
  await using fleet = await startFleet({ size: 1 })
  fleet.boxes[0].bmc.state.behaviours.add(behaviour)
  fleet.boxes[0].bmc.state.media = 'http://192.0.2.1/firmware.iso'
  expect(new URL(await inserted(fleet))).toMatchObject({ protocol, pathname: expect.stringContaining('metalman.iso') })
})

test.each([
  ['no-media', /media-not-inserted[^]*no virtual CD/, []],
  ['media-never-fetched', /the BMC never fetched the image/, ['ForceOff', 'On Cd']],
  ['media-image-only', /media-not-booted/, ['ForceOff', 'On Cd']],
] as const)('with %s the install fails, says why, and leaves no CD', async (behaviour, verdict, resets) => {
  await using fleet = await startFleet({
    size: 1,
    args: ['--operation-max-attempts=1', '--operation-netboot-timeout=2s'],
  })
  const { state } = fleet.boxes[0].bmc
  state.behaviours.add(behaviour)
  await fleet.boxes[0].powerOn()

  expect(await fleet.import(`${BY_MEDIA} --wait`)).toMatchObject(ended(1, verdict))
  expect([state.media, state.powerLog]).toEqual([undefined, resets])
})
