import { join, resolve } from 'node:path'
import { openBmc } from '../../src/bmc/open.ts'
import { serveMockup } from '../support/redfish-mockup.ts'
import { until } from '../support/wait.ts'

const Image = 'http://192.0.2.1/media/0123/metalman.iso'
const INSERT = 'Actions/VirtualMedia.InsertMedia'

async function open(folder: string) {
  const mockup = await serveMockup(join(resolve(process.env.METALMAN_REDFISH_MOCKUPS!), folder))
  const options = { label: 'BMC', password: 'x', signal: new AbortController().signal, warn() {} }
  const bmc = await openBmc({ url: mockup.url, username: 'root' }, { ...options, checkFingerprint: async () => {} })
  const dispose = () => bmc[Symbol.asyncDispose]().then(mockup[Symbol.asyncDispose])
  return { bmc, ...mockup, [Symbol.asyncDispose]: dispose }
}

test.each([
  ['dell-r750-idrac9', `Systems/System.Embedded.1/VirtualMedia/1/${INSERT}`, 'Cd'],
  ['hpe-dl385-ilo5', `Managers/1/VirtualMedia/2/${INSERT}`, 'Cd'],
  ['lenovo-sr670v2-xcc', 'Systems/1/VirtualMedia/EXT1', 'Cd'],
  ['supermicro-x13-sys821ge', `Managers/1/VirtualMedia/VirtualMedia1/${INSERT}`, 'UsbCd'],
  ['gigabyte-h262-ami', `Managers/Self/VirtualMedia/CD1/${INSERT}`, 'Cd'],
  ['nvidia-gb200-openbmc', `Managers/BMC_0/VirtualMedia/USB1/${INSERT}`, 'Cd'],
])('%s gets the image at %s, and boots %s', async (folder, path, BootSourceOverrideTarget) => {
  await using recording = await open(folder)
  const { bmc, writes } = recording
  await bmc.checkMedia()
  await bmc.insertMedia([Image])
  await bmc.setBootDevice({ device: 'cd', persistent: false })
  await bmc.ejectMedia()
  await bmc.ejectMedia()

  expect(writes).toMatchObject([
    { path: `/redfish/v1/${path}`, body: { Image } },
    { body: { Boot: { BootSourceOverrideTarget } } },
    { path: `/redfish/v1/${path.replace('Insert', 'Eject')}` },
  ])
})

test('an AMI with no slot has its remote media switched on', async () => {
  await using recording = await open('nvidia-dgxh100-ami')
  await recording.bmc.checkMedia()
  const inserting = recording.bmc.insertMedia([Image]).catch(() => undefined)
  await until('a write', () => recording.writes.length > 0)
  expect(recording.writes[0]).toMatchObject({
    path: expect.stringMatching(/EnableRMedia$/),
    body: { RMediaState: 'Enable' },
  })
  await recording.bmc[Symbol.asyncDispose]()
  await inserting
})

test('an X10 is refused before anything is written', async () => {
  await using recording = await open('supermicro-x10sdv')
  await expect(recording.bmc.checkMedia()).rejects.toMatchObject({ code: 'no-media' })
  expect(recording.writes).toEqual([])
})

test("an iDRAC before firmware 6 is told by Dell's own call", async () => {
  await using recording = await open('dell-r750-idrac9')
  await recording.alter('/redfish/v1/Managers/iDRAC.Embedded.1', { FirmwareVersion: '5.10.00.00' })
  await recording.bmc.setBootDevice({ device: 'cd', persistent: false })
  expect(recording.writes).toMatchObject([{ body: { ImportBuffer: expect.stringContaining('VCD-DVD') } }])
})

test.each([
  ['nvidia-gb200-openbmc', { ssh: { port: 2200 }, ipmiPort: 623 }],
  ['supermicro-x13-sys821ge', { ssh: { port: 22, command: 'cd system1/sol1; start' }, ipmiPort: 623 }],
  ['dell-r750-idrac9', {}],
])('%s describes its console', async (folder, ways) => {
  await using recording = await open(folder)
  expect(await recording.bmc.describeConsole()).toEqual(ways)
})
