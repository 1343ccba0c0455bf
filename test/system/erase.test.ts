// The guards and the records of an erasure. The tests speak for the machine.
import { ended, type Fleet, installedFleet } from '../support/fleet.ts'
import { diskLine, enterMaintenance } from '../support/scripted-installer.ts'

const DISKS = [
  'disk\tname=sda\tbytes=8589934592\tserial=SN1\ttransport=sata',
  'disk\tname=nvme0n1\tbytes=8000\tserial==cmd\ttransport=nvme',
  'disk\tname=sdb\tbytes=8000\tserial=STICK\ttransport=usb',
  'disk\tname=sdc\tbytes=8000\tserial=LUN\ttransport=fc',
  'disk\tname=sdd\tbytes=8000\tserial=VM\ttransport=sas',
  'disk\tname=sde\tbytes=8000\tvendor=iDRAC\tmodel=Virtual Floppy',
  'shared\tdisk=sdd\tfilesystem=VMFS_volume_member',
].join('\n')
const ERASED = ['sda erased overwrite', 'nvme0n1 erased nvme-sanitize-crypto']
/** 404 in the moment between the session's end and the revocation of its token. */
const REFUSALS = [401, 404]

const boot = async (fleet: Fleet) => {
  await fleet.stage('n1', 'WaitingInstaller')
  return enterMaintenance(fleet.server().summary.serveUrl, '127.0.1.1')
}
const records = async (fleet: Fleet) => (await fleet.json('erasure list')).map(({ spec }) => spec)
const cancel = async (fleet: Fleet) =>
  fleet.metalman(`operation cancel ${(await fleet.json('machine get n1')).status.netboot.operation} --yes`)

async function begin(fleet: Fleet) {
  const machine = await boot(fleet)
  const plan = await machine.ask('plan', DISKS)
  await fleet.stage('n1', 'Erasing')
  return { ...machine, plan: plan.text }
}

test("it takes the server's own disks, outlasts a kill, and leaves records that outlive the machine", async () => {
  await using fleet = await installedFleet({ size: 1 })
  await fleet.metalman('state backup before.gz')
  const deletion = fleet.metalman('machine delete n1 --erase --yes --wait')
  const machine = await begin(fleet)
  const resets = fleet.resets()
  await fleet.restart()

  expect(machine.plan).toBe('disk=sda ata\ndisk=nvme0n1 nvme\n')
  expect((await machine.ask('plan', DISKS)).text).toBe(machine.plan)
  expect((await machine.ask('plan', DISKS.replace('SN1', 'OTHER'))).status).toBe(404)
  await machine.report('ended', ...ERASED)
  expect(await deletion).toMatchObject({ status: 0 })
  expect([await fleet.json('machine list'), fleet.resets()]).toEqual([[], resets])
  await fleet.restore('before.gz')
  expect(await records(fleet)).toMatchObject([
    { machine: 'n1', disk: { serial: '=cmd' }, outcome: 'Erased', level: 'Purge', endedAt: expect.any(String) },
    { disk: { serial: 'SN1' }, outcome: 'Erased', level: 'Clear', method: 'overwrite' },
  ])
  expect((await fleet.metalman('erasure list --csv')).stdout).toMatch(/^machine,.*\nn1,.*,'=cmd,.*,Erased,Clear,Purge,/)
})

test('a fallback fails a purge, the machine is not deleted, and --provision does not install it again', async () => {
  await using fleet = await installedFleet({ size: 1 })
  const deletion = fleet.metalman('machine delete n1 --erase --level purge --yes --wait')
  await (await begin(fleet)).report('ended', 'sda erased ata-secure-erase', ERASED[1])

  expect(await deletion).toMatchObject(ended(1, /sda was cleared by ata-secure-erase, not purged/))
  expect((await records(fleet))[1]).toMatchObject({ outcome: 'BelowLevel', levelAsked: 'Purge', level: 'Clear' })
  expect(await fleet.import('--provision')).toMatchObject(ended(1, /"n1" was erased/))
  expect(await fleet.metalman('machine repave n1 --yes --wait')).toMatchObject({ status: 0 })
})

test('a rule that names other disks takes a shared one too, and the machine keeps its system', async () => {
  await using fleet = await installedFleet({ size: 1 })
  const erasure = fleet.metalman('machine erase n1 --disk serial=VM --yes --wait')
  const machine = await begin(fleet)
  await machine.report('ended', 'sdd erased scsi-sanitize-block')

  expect([machine.plan, (await erasure).status]).toEqual(['disk=sdd scsi\n', 0])
  expect(await fleet.phases()).toEqual(['Provisioned'])
})

test('after a cancel the drives keep their power, and their results are still recorded', async () => {
  await using fleet = await installedFleet({ size: 1 })
  await fleet.metalman('machine erase n1 --yes')
  const machine = await begin(fleet)
  await cancel(fleet)

  expect((await machine.report('working', 'sda erasing overwrite')).text).toBe('stop=1\n')
  for (const line of ['power n1 off --force', 'repave n1 --yes', 'delete n1 --yes'])
    expect(await fleet.metalman(`machine ${line}`)).toMatchObject(ended(1, /is erasing its disks/))
  await machine.report('ended', 'sda failed overwrite', ERASED[1])
  await fleet.idle()
  expect((await records(fleet)).map(({ outcome, level }) => [outcome, level])).toEqual([
    ['Erased', 'Purge'],
    ['Failed', undefined],
  ])
  expect(await fleet.metalman('machine power n1 off --force')).toMatchObject({ status: 0 })
})

test('silence cuts no power; only --abandon frees the machine', async () => {
  await using fleet = await installedFleet({ size: 1, args: ['--operation-write-timeout', '3s'] })
  const erasure = fleet.metalman('machine erase n1 --yes --wait')
  await begin(fleet)
  const resets = fleet.resets()

  expect(await erasure).toMatchObject(ended(1, /erase-unfinished[^]*--abandon/))
  expect(await fleet.metalman('machine erase n1 --abandon')).toMatchObject(ended(2, /without confirmation/))
  expect(await fleet.metalman('machine erase n1 --abandon --yes')).toMatchObject({ status: 0 })
  await fleet.idle()
  expect(fleet.resets()).toEqual(resets)
  expect((await records(fleet)).map(({ outcome }) => outcome)).toEqual(['Interrupted', 'Interrupted'])
})

test('nothing is erased unconfirmed, under a lock, after a cancel, on another server or by another BMC', async () => {
  await using fleet = await installedFleet({ size: 2 })
  expect(await fleet.metalman('machine erase n1')).toMatchObject(ended(2, /sda \(.*SN1\)[^]*without confirmation/))
  expect(await fleet.metalman('machine erase n1 --disk seriall=1 --yes')).toMatchObject(ended(2, /--disk: .*serial\?/))
  const disk = diskLine('sda', 'SN1')

  await fleet.metalman('machine erase n1 --yes')
  const locked = await boot(fleet)
  await fleet.metalman('machine lock n1')
  expect(REFUSALS).toContain((await locked.ask('plan', disk)).status)
  await fleet.idle()
  await fleet.metalman('machine unlock n1')

  await fleet.metalman('machine erase n1 --yes')
  const cancelled = await boot(fleet)
  await cancel(fleet)
  expect(REFUSALS).toContain((await cancelled.ask('plan', disk)).status)
  await fleet.idle()

  await fleet.metalman('machine erase n1 --yes')
  expect((await (await boot(fleet)).ask('plan', `nic\tmac=${fleet.boxes[1].mac}\n${disk}`)).status).toBe(409)
  await fleet.idle()

  const resets = fleet.resets()
  fleet.boxes[0].bmc.state.description.macs = [fleet.boxes[1].mac]
  expect(await fleet.metalman('machine erase n1 --yes --wait')).toMatchObject(ended(1, /another server's/))
  expect([await records(fleet), fleet.resets()]).toEqual([[], resets])
  expect(await fleet.phases()).toEqual(['Provisioned', 'Provisioned'])
}, 120_000)
