import { createCipheriv, createHash } from 'node:crypto'
import { appendFile, copyFile, open, readFile, stat, writeFile } from 'node:fs/promises'
import { gzipSync } from 'node:zlib'
import { tinyDiskImage } from '../support/disk-images.ts'
import { mustRun } from '../support/process.ts'
import { type Rack, startRack } from '../support/rack.ts'

const MIB = 2 ** 20
const TEST_MS = 20 * 60_000
const DISK_MIB = 192
const INSTALLER_STARTED = /the installer has started/g
const SYSTEM_STARTED = /tiny system: booted from disk as n1 \(end\)/g

const digest = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex')
const count = (text: string, pattern: RegExp) => text.match(pattern)?.length ?? 0
const isBlank = (bytes: Buffer) => bytes.every((byte) => byte === 0)

/** The same bytes for the same seed, so that the cache holds one image however often this runs. */
const noise = (seed: number, bytes: number) =>
  createCipheriv('aes-128-ctr', Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(bytes))

async function readRange(path: string, position: number, length: number) {
  const file = await open(path)
  return (await file.read(Buffer.alloc(length), 0, length, position).finally(() => file.close())).buffer
}

const diskDigests = ({ machine }: Rack) =>
  Promise.all(machine.disks.map(async ({ path }) => digest(await readFile(path))))

/** Leaves no zero and no boot sector on any disk, so that every write shows. */
async function fillDisks(rack: Rack) {
  for (const [index, { path, bytes }] of rack.machine.disks.entries()) await writeFile(path, noise(index, bytes))
  return diskDigests(rack)
}

/** The tiny image and a partition of several chunks with a hole in it, so that writing it takes a while. */
async function paddedImage(path: string) {
  await copyFile(await tinyDiskImage(), path)
  const start = (await stat(path)).size
  const contents = Buffer.concat([noise(10, 48 * MIB), Buffer.alloc(16 * MIB), noise(11, 48 * MIB)])
  await appendFile(path, Buffer.concat([contents, Buffer.alloc(MIB)]))
  await mustRun('sfdisk', ['--relocate', 'gpt-bak-std', path])
  const input = `start=${start / 512}, size=${contents.length / 512}, uuid=6d65746c-0000-4000-8000-000000000001\n`
  await mustRun('sfdisk', ['--append', path], { input })
  return { start, contents }
}

test(
  'installs on the chosen one of two disks across a killed server, and boots that disk even with the network first',
  async () => {
    await using rack = await startRack({ firmware: 'uefi', disks: 2, diskSize: `${DISK_MIB}M` })
    const [, target] = rack.machine.disks
    const [bystander] = await fillDisks(rack)
    const image = rack.folder.join('padded.raw')
    const { start, contents } = await paddedImage(image)
    const hasArrived = async (at: number) =>
      (await readRange(target.path, start + at, 4096)).equals(contents.subarray(at, at + 4096))

    const install = rack.provision('--image', image, '--disk', `serial=${target.serial}`)
    await install.waitFor('the first chunk', () => hasArrived(0))
    await rack.killServer()
    await install.waitFor('the installer missing its server', (serial) => serial.includes('waiting for the server'))
    expect(await hasArrived(contents.length - 4096)).toBe(false)
    // Half a system must not boot.
    expect(isBlank(await readRange(target.path, 0, 1024))).toBe(true)
    await rack.startServer()
    await install.endsWith(0)

    expect(digest(await readRange(target.path, start, contents.length))).toBe(digest(contents))
    expect(await mustRun('sfdisk', ['--verify', target.path])).toContain('No errors detected')
    expect((await readRange(target.path, target.bytes - 512, 8)).toString()).toBe('EFI PART')
    const { status } = await rack.metalman('machine', 'get', 'n1')
    expect(status.install).toMatchObject({ stage: 'Done', disk: '/dev/vdb', provisioner: 'cloud-init' })
    expect(count(await rack.serial(), SYSTEM_STARTED)).toBe(1)

    const installed = await diskDigests(rack)
    expect(installed[0]).toBe(bystander)
    const earlier = (await rack.serial()).length
    await rack.metalman('machine', 'boot-device', 'n1', 'pxe')
    await rack.metalman('machine', 'power', 'n1', 'cycle')
    await rack.waitFor(
      'the next boot',
      (serial) => count(serial, SYSTEM_STARTED) + count(serial, INSTALLER_STARTED) > 2,
    )
    const serial = await rack.serial()
    expect(serial.slice(earlier)).toMatch(/reboot: Power down[^]*Start PXE over IPv4[^]*booted from disk as n1/)
    expect(count(serial, INSTALLER_STARTED)).toBe(1)
    expect(await diskDigests(rack)).toEqual(installed)
  },
  TEST_MS,
)

test(
  'writes nothing when the rule matches two disks, and lists them',
  async () => {
    await using rack = await startRack({ firmware: 'bios', disks: 2, diskSize: '64M' })
    const before = await fillDisks(rack)

    const output = await rack.provision('--image', await tinyDiskImage(), '--disk', 'size<1GB').endsWith(1)

    expect(output).toContain('2 disks match the rule "size<1GB", so nothing was written')
    for (const { serial } of rack.machine.disks) expect(output).toContain(serial)
    await rack.waitFor('the installer giving up', (serial) => serial.includes('rebooting in'))
    expect(await diskDigests(rack)).toEqual(before)
  },
  TEST_MS,
)

test(
  'neither powers the machine nor writes anything when the image is corrupt',
  async () => {
    await using rack = await startRack({ firmware: 'bios', diskSize: '64M' })
    const before = await fillDisks(rack)
    const image = rack.folder.join('tiny.raw.gz')
    const packed = gzipSync(await readFile(await tinyDiskImage()), { level: 1 })
    await writeFile(image, packed.fill(0x55, 4 * MIB, 4 * MIB + 64))

    const output = await rack.provision('--image', image).endsWith(1)

    expect(output).toMatch(/tiny\.raw\.gz.*damaged/)
    const { machines, supervisor } = await rack.metalman('lab', 'status')
    expect(machines[0].power).toBe('Off')
    expect(await readFile(supervisor.log, 'utf8')).not.toContain('booting')
    expect(await diskDigests(rack)).toEqual(before)
  },
  TEST_MS,
)
