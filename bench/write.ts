// The installer against `zstd -dc | dd`, in one emulated guest. Needs root, QEMU, zstd and 20 GiB of temporary space.
import { randomBytes } from 'node:crypto'
import { open, readFile, truncate } from 'node:fs/promises'
import { basename } from 'node:path'
import { packagePath } from '../src/common/package-files.ts'
import { tempDir } from '../test/support/files.ts'
import { bootInstaller, prepareServer, startServer } from '../test/support/installer.ts'
import { createNetwork } from '../test/support/netns.ts'
import { mustRun } from '../test/support/process.ts'
import type { Finding } from './finding.ts'

const MIB = 2 ** 20
const IMAGE_BYTES = 8192 * MIB
const PIECES = 64
const PIECE_BYTES = 8 * MIB

/** Runs in place of `install`. Ours is timed whole, from its ticket to its last report. */
const race = (url: string): string => `set -e
mark() { echo "mark $1 $(cut -d ' ' -f 1 /proc/uptime)"; }
mark start
sh /usr/lib/metalman/real-install
mark ours
peer() {
  curl -sSf ${url} | LD_LIBRARY_PATH=/peer /peer/zstd -dc |
    /usr/bin/dd bs=4M iflag=fullblock conv=fsync status=none "$@"
}
peer of=/dev/vdb
mark peer
peer of=/dev/vdc oflag=direct
mark direct
`

/** Data that compresses about as a system's files do, spread evenly over the disk. */
async function makeImage(path: string): Promise<void> {
  await using file = await open(path, 'w')
  await file.truncate(IMAGE_BYTES)
  for (let index = 0; index < PIECES; index++) {
    const piece = Buffer.from(randomBytes(PIECE_BYTES / 2).toString('hex'))
    await file.write(piece, 0, piece.length, (index * IMAGE_BYTES) / PIECES + MIB)
  }
}

/** This host's zstd, with the libraries that the guest does not have. */
async function peerFiles(): Promise<Map<string, Buffer>> {
  const libraries: string[] = (await mustRun('ldd', ['/usr/bin/zstd'])).match(/\/\S+\/lib(?:z|lz)\S+/g) ?? []
  const read = async (path: string): Promise<[string, Buffer]> => [`peer/${basename(path)}`, await readFile(path)]
  return new Map(await Promise.all(['/usr/bin/zstd', ...libraries].map(read)))
}

export async function run(): Promise<Finding[]> {
  await using folder = await tempDir({ ours: '', peer: '', direct: '' })
  await using network = await createNetwork()
  const [image, served] = [folder.join('image'), folder.join('server')]
  await makeImage(image)
  await prepareServer(network, served, image)
  await mustRun('zstd', ['-q', image, '-o', folder.join('server', 'image.zst')])
  await startServer(network, served, { disk: '/dev/vda' })

  const disks = ['ours', 'peer', 'direct'].map((name) => folder.join(name))
  for (const disk of disks) await truncate(disk, IMAGE_BYTES)
  const files = await peerFiles()
  files.set('usr/lib/metalman/real-install', await readFile(packagePath('templates', 'installer', 'install')))
  files.set('usr/lib/metalman/install', Buffer.from(race(`http://${network.address}:8880/install/files/image.zst`)))
  const guest = await bootInstaller(network, {
    firmware: 'bios',
    initrd: folder.join('initrd'),
    files,
    kernelLine: 'metalman.ip=10.77.0.2/24',
    args: disks.flatMap((disk) => ['-drive', `if=virtio,format=raw,cache=unsafe,file=${disk}`]),
  })
  await guest.waitFor('metalman: rebooting', 1_800_000)
  const mark = async (name: string): Promise<number> => Number((await guest.waitFor(RegExp(`mark ${name} (\\S+)`)))[1])
  const [start, oursDone, peerDone] = [await mark('start'), await mark('ours'), await mark('peer')]
  const direct = (await mark('direct')) - peerDone
  for (const disk of disks) await mustRun('cmp', [image, disk])

  const [ours, peer] = [oursDone - start, peerDone - oursDone]
  return [
    {
      work: 'write a mostly empty 8 GiB image',
      ours: `${ours.toFixed(1)} s`,
      peer: `zstd -dc | dd: ${peer.toFixed(1)} s (oflag=direct: ${direct.toFixed(1)} s)`,
      result: `${(peer / ours).toFixed(1)}x faster (${(direct / ours).toFixed(1)}x)`,
      goal: 'at least 4x',
      met: peer / ours >= 4,
    },
  ]
}
