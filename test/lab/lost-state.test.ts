import { readFile, writeFile } from 'node:fs/promises'
import { tinyDiskImage } from '../support/disk-images.ts'
import { startRack } from '../support/rack.ts'

test(
  'an installed machine survives --provision from an empty state folder, untouched',
  async () => {
    await using rack = await startRack({ firmware: 'bios', diskSize: '64M' })
    const image = await tinyDiskImage()
    await rack.provision('--image', image).endsWith(0)
    const disk = () => readFile(rack.machine.disks[0].path)
    const installed = await disk()
    const manifest = rack.folder.join('n1.json')
    const { status: _status, ...machine } = await rack.metalman('machine', 'get', 'n1')
    const password = await readFile(rack.machine.bmc.passwordFile, 'utf8')
    const secret = {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'n1-bmc' },
      stringData: { password: password.trim() },
    }
    await writeFile(manifest, JSON.stringify([machine, secret]))

    await rack.loseState()
    const output = await rack.start('apply', '-f', manifest, '--provision', '--wait').endsWith(1)

    expect(output).toMatch(/holds a system that metalman wrote for "n1".*mark-installed n1/)
    await rack.waitFor('the old system', (serial) => serial.match(/booted from disk as n1/g)?.length === 2)
    expect((await disk()).equals(installed)).toBe(true)
  },
  20 * 60_000,
)
