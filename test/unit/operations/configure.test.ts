import { writeFile } from 'node:fs/promises'
import { ended, startFleet } from '../../support/fleet.ts'

const ONLY_THE_PIN = /^.*pinned the certificate.*\n$/
const MIRROR = { name: 'boot', level: 'RAID1' }
const OLD = {
  Name: 'old',
  RAIDType: 'RAID0',
  Links: { Drives: [{ '@odata.id': '/redfish/v1/Systems/1/Storage/1/Drives/0' }] },
}

async function declaring(hardware: object, behaviours: string[] = [], size = 1) {
  const fleet = await startFleet({ size })
  for (const { bmc } of fleet.boxes) {
    for (const behaviour of ['raid', ...behaviours]) bmc.state.behaviours.add(behaviour)
    bmc.state.description.drives = [480e9, 4e12, 480e9].map((bytes, index) => ({ serial: `D${index}`, bytes }))
  }
  async function declare(settings: object) {
    const profile = {
      apiVersion: 'metalman.dev/v1alpha1',
      kind: 'MachineProfile',
      metadata: { name: 'p' },
      spec: { hardware: settings },
    }
    await writeFile(fleet.dir.join('p.yaml'), JSON.stringify(profile))
    expect(await fleet.metalman('apply -f p.yaml')).toMatchObject({ status: 0 })
  }
  await declare(hardware)
  expect(await fleet.import('--profile p')).toMatchObject({ status: 0 })
  const { state } = fleet.boxes[0].bmc
  const configure = (flags = '') => fleet.metalman(`machine configure n1 --yes --wait --grace 1s ${flags}`)
  const volumes = () => [...state.volumes.values()].map(({ Name }) => Name)
  return Object.assign(fleet, {
    state,
    declare,
    configure,
    volumes,
    addOld: () => state.volumes.set('/redfish/v1/Systems/1/Storage/1/Volumes/old', OLD),
  })
}

test.each([
  [[]],
  [['etag-required']],
  [['bios-http-dev', 'raid-on-reset']],
  [['bios-http-dev', 'bios-job-queue']],
  [['bios-http-dev', 'bios-job-as-task']],
])('with %j the difference is shown, applied, and then left alone', async (behaviours) => {
  await using fleet = await declaring({ secureBoot: true, bios: { QuietBoot: true }, volumes: [MIRROR] }, behaviours)
  const { stdout } = await fleet.configure('--dry-run')
  expect(stdout).toMatch(/QuietBoot: false -> true\n.*Secure Boot on\n.*RAID1 volume "boot"/)
  expect([fleet.state.pendingBios, fleet.volumes(), fleet.resets()]).toEqual([{}, [], [0]])

  expect(await fleet.configure()).toMatchObject({ status: 0 })
  expect(await fleet.json('machine inspect n1')).toMatchObject({
    power: 'Off',
    secureBoot: true,
    bios: { QuietBoot: true },
    volumes: [MIRROR],
  })
  expect(fleet.boxes[0].poweredOnAt.length).toBeLessThanOrEqual(behaviours.includes('bios-http-dev') ? 2 : 1)
  const resets = fleet.resets()
  expect(await fleet.configure()).toMatchObject({ status: 0, stdout: 'n1: as declared\n' })
  expect(fleet.resets()).toEqual(resets)
})

test('a typo in an attribute is refused before any power is cut', async () => {
  await using fleet = await declaring({ bios: { QuietBot: true } })
  expect((await fleet.configure()).stderr).toContain('did you mean QuietBoot?')
  expect((await fleet.metalman('machine repave n1 --yes --wait')).stderr).toContain('no attribute QuietBot')
  expect([fleet.resets(), fleet.wipes()]).toEqual([[0], [0]])
})

test('a volume is deleted only if the settings, a flag and a yes say so, and never under a lock', async () => {
  await using fleet = await declaring({ volumes: [MIRROR] })
  fleet.addOld()
  expect((await fleet.configure('--delete-volumes')).stderr).toContain('no free drives')
  await fleet.declare({ volumes: [MIRROR], deleteOtherVolumes: true })
  expect((await fleet.configure()).stderr).toContain('add --delete-volumes')
  expect(await fleet.metalman('machine configure n1 --delete-volumes')).toMatchObject(ended(2, /--yes/))
  expect((await fleet.import('--profile p --provision --wait')).stderr).toContain('--provision does not delete')
  await fleet.metalman('machine lock n1')
  expect((await fleet.configure('--delete-volumes')).stderr).toContain('locked')
  expect(fleet.volumes()).toEqual(['old'])
  await fleet.metalman('machine unlock n1')
  expect(await fleet.configure('--delete-volumes')).toMatchObject({ status: 0 })
  expect(fleet.volumes()).toEqual(['boot'])
})

test('an install applies the settings, and afterwards only a repave changes volumes', async () => {
  await using fleet = await declaring({ bios: { QuietBoot: true }, volumes: [MIRROR] }, ['raid-on-reset'])
  expect(await fleet.import('--profile p --provision --wait')).toMatchObject({ status: 0 })
  expect([fleet.state.bios.QuietBoot, fleet.volumes(), fleet.wipes()]).toEqual([true, ['boot'], [1]])
  await fleet.declare({ volumes: [{ ...MIRROR, name: 'new' }], deleteOtherVolumes: true })
  expect(await fleet.configure('--delete-volumes')).toMatchObject(ended(2, /only along with a wipe/))
  expect(await fleet.metalman('machine repave n1 --yes --wait')).toMatchObject({ status: 0 })
  expect([fleet.volumes(), fleet.wipes()]).toEqual([['new'], [2]])
})

test("a disk rule that names a volume looks for that volume's WWN, and takes no other disk", async () => {
  await using fleet = await declaring({ volumes: [MIRROR] })
  const { stderr } = await fleet.import('--profile p --disk volume=boot --provision --wait')
  const [{ Identifiers }] = fleet.state.volumes.values()
  expect(stderr).toContain(`wwn=${Identifiers[0].DurableName}`)
  expect(fleet.wipes()).toEqual([0])
})

test('compare shows where a fleet differs, and nothing else', async () => {
  await using fleet = await declaring({}, [], 3)
  fleet.state.description.nicFirmware = '2.0'
  expect(await fleet.json('machine compare -l rack=a')).toEqual([
    {
      field: expect.stringMatching(/^firmware/),
      groups: [
        { value: '1.0', machines: ['n2', 'n3'] },
        { value: '2.0', machines: ['n1'] },
      ],
    },
  ])
})

test('the declared boot mode goes with the override, also where writing the target flips it', async () => {
  await using fleet = await declaring({ bootMode: 'UEFI' }, ['mode-flips-with-target'])
  fleet.state.boot.BootSourceOverrideMode = 'Legacy'
  expect(await fleet.metalman('machine boot-device n1 pxe')).toMatchObject(ended(0, ONLY_THE_PIN))
  expect(fleet.state.boot).toMatchObject({ BootSourceOverrideTarget: 'Pxe', BootSourceOverrideMode: 'UEFI' })
})

test('a piped top does not wait for silent BMCs', async () => {
  await using fleet = await declaring({}, [], 2)
  fleet.state.behaviours.add('hangs')
  expect((await fleet.json('top')).map(({ name }) => name)).toEqual(['n1', 'n2'])
})

test('the HttpBootUri "None" of sushy-tools is no URL to clear', async () => {
  await using fleet = await declaring({})
  fleet.state.boot.HttpBootUri = 'None'
  expect(await fleet.metalman('machine boot-device n1 pxe')).toMatchObject(ended(0, ONLY_THE_PIN))
  expect(fleet.state.boot.HttpBootUri).toBe('None')
})
