import { createHash } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { tinyDiskImage } from '../support/disk-images.ts'
import { startRack } from '../support/rack.ts'

test(
  'an unknown machine is discovered with its disk untouched, and one command adopts and installs it',
  async () => {
    await using rack = await startRack({ firmware: 'uefi', diskSize: '256M', discovers: true })
    const { mac, disks } = rack.machine
    const digest = async () =>
      createHash('sha256')
        .update(await readFile(disks[0].path))
        .digest('hex')
    const before = await digest()

    await rack.powerOnUnregistered()
    await rack.waitFor('the report', (serial) => serial.includes('discovered; nothing was written'))

    const [{ spec }] = await rack.metalman('discovery', 'list')
    expect(spec).toMatchObject({
      mac,
      hardware: { nics: [{ mac }], disks: [{ serial: disks[0].serial, bytes: 256 * 2 ** 20 }] },
    })
    expect([spec.hardware.serial, await digest()]).toEqual([expect.any(String), before])
    await rack.adopt(spec.hardware.serial, '--image', await tinyDiskImage()).endsWith(0)
    expect((await rack.metalman('machine', 'get', 'n1')).status.phase).toBe('Provisioned')
  },
  40 * 60_000,
)
