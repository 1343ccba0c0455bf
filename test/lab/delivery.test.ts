import { writeFile } from 'node:fs/promises'
import { tinyDiskImage } from '../support/disk-images.ts'
import { startRack } from '../support/rack.ts'

test(
  'a range and one password become a named, configured and installed machine',
  async () => {
    await using rack = await startRack({ firmware: 'bios', diskSize: '128M' })
    const spec = { hardware: { bios: { QuietBoot: true } } }
    const profile = { apiVersion: 'metalman.dev/v1alpha1', kind: 'MachineProfile', metadata: { name: 'rack' }, spec }
    await writeFile(rack.folder.join('profile.yaml'), JSON.stringify(profile))
    await rack.metalman('apply', '-f', rack.folder.join('profile.yaml'))

    await rack.scan('--name', 'web-{nn}', '--profile', 'rack', '--image', await tinyDiskImage()).endsWith(0)

    expect((await rack.metalman('machine', 'get', 'web-01')).status.phase).toBe('Provisioned')
    expect((await rack.metalman('machine', 'inspect', 'web-01')).bios.QuietBoot).toBe(true)
  },
  30 * 60_000,
)
