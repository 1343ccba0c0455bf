import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { inspectDisk } from '../../src/images/systems/contents.ts'
import { packDisk } from '../../src/images/systems/pack.ts'
import { debianDiskImage } from '../support/disk-images.ts'
import { tempDir } from '../support/files.ts'

test(
  "a Debian image's drivers, loaders and netplan are read from its packed form",
  async () => {
    const image = await debianDiskImage('cloud-init')
    await using folder = await tempDir()
    await packDisk(createReadStream(image, { highWaterMark: 2 ** 22 }), folder.path)

    const { root, ...disk } = await inspectDisk(folder.path, (await stat(image)).size)

    expect(disk).toEqual({ sectorBytes: 512, hasBootCode: true, hasEsp: true, hasSignedLoader: true })
    expect(root).toMatchObject({ hasNetplan: true })
    expect(['virtio_net', 'ext4', 'bonding', 'no_such'].filter((name) => root.modules.has(name))).toHaveLength(3)
  },
  30 * 60_000,
)
