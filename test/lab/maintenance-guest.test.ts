// One QEMU machine on a link with no DHCP and no TFTP, from blank disks to erased ones.
import { createHash, randomBytes } from 'node:crypto'
import { readFile, writeFile } from 'node:fs/promises'
import { tinyDiskImage } from '../support/disk-images.ts'
import { newSshKey, sshTo } from '../support/rack-ssh.ts'
import { type Rack, startRack } from '../support/rack.ts'

const STEP_MS = 15 * 60_000
const SYSTEM_STARTED = /tiny system: booted from disk as n1 \(end\)/g

let rack: Rack
const contents = () => Promise.all(rack.machine.disks.map(({ path }) => readFile(path)))
const digests = async () => (await contents()).map((bytes) => createHash('sha256').update(bytes).digest('hex'))
const boots = (serial: string) => serial.match(SYSTEM_STARTED)?.length

beforeAll(async () => {
  const serverFlags = ['--dhcp-mode', 'off', '--tftp-port', 'off']
  const labFlags = ['--disk-bus', 'nvme,sata,virtio']
  rack = await startRack({ firmware: 'bios', disks: 3, diskSize: '128M', labFlags, serverFlags })
  for (const { path, bytes } of rack.machine.disks.slice(1)) await writeFile(path, randomBytes(bytes).fill(0, 0, 512))
}, STEP_MS)

afterAll(() => rack?.[Symbol.asyncDispose](), 120_000)

test(
  'a BIOS installs from virtual media',
  async () => {
    const flags = ['--image', await tinyDiskImage(), '--disk', 'transport=nvme', '--boot-protocol', 'VirtualMedia']
    await rack.provision(...flags).endsWith(0)

    expect(await rack.waitFor('its system', boots)).toBe(1)
    const { timeline, logs } = await rack.metalman('machine', 'explain', 'n1')
    expect(timeline.filter(({ service }) => /dhcp|media/.test(service))).toMatchObject([
      { type: 'media-fetched' },
      { type: 'media-loaded' },
    ])
    expect(logs.installer.text).toContain('marking the disk as installed')
  },
  STEP_MS,
)

test(
  'a rescue gives a shell over SSH and on the console, leaves every byte, and returns to the disk',
  async () => {
    const key = await newSshKey(rack)
    await rack.metalman('machine', 'power', 'n1', 'off', '--force')
    const before = await digests()

    const said = await rack.start('machine', 'rescue', 'n1', '--ssh-key', key, '--yes', '--wait').endsWith(0)

    expect(said).toContain(`ssh root@${rack.machine.address}`)
    // With the key known beforehand, ssh refuses any other.
    await writeFile(rack.folder.join('known_hosts'), `${rack.machine.address} ${said.match(/host key: (.*)/)![1]}\n`)
    const tools = 'lsblk -dno NAME; nvme version; hdparm -V; sg_sanitize -V 2>&1; ip route; ps | grep "[s]h -i"'
    expect(await sshTo(rack, 'root')(tools)).toMatch(
      /nvme0n1[^]*nvme version[^]*hdparm v[^]*version[^]*dev eth[^]*sh -i/,
    )
    expect((await rack.metalman('machine', 'get', 'n1')).status.phase).toBe('Rescue')
    expect(await digests()).toEqual(before)

    await rack.start('machine', 'rescue', 'n1', '--exit', '--wait').endsWith(0)
    await rack.waitFor('its system', (serial) => boots(serial) === 2)
    expect((await rack.metalman('machine', 'get', 'n1')).status.phase).toBe('Provisioned')
  },
  STEP_MS,
)

test(
  'an erasure clears an NVMe and a SATA disk, spares the one that its rule leaves out, and powers off',
  async () => {
    const [, , spared] = await digests()

    await rack.start('machine', 'erase', 'n1', '--disk', 'model=QEMU*', '--yes', '--wait').endsWith(0)

    await rack.start('machine', 'wait', 'n1', '--for', 'power=Off').endsWith(0)
    const isBlank = (bytes: Buffer) => bytes.equals(Buffer.alloc(bytes.length))
    expect((await contents()).map(isBlank)).toEqual([true, true, false])
    expect((await digests())[2]).toBe(spared)
    const [nvme, sata] = rack.machine.disks.map(({ serial }) => ({ serial }))
    expect((await rack.metalman('erasure', 'list')).map(({ spec }) => spec)).toMatchObject([
      { disk: nvme, outcome: 'Erased', method: 'nvme-format', level: 'Purge', verification: '16 markers gone' },
      { disk: sata, outcome: 'Erased', method: 'overwrite', level: 'Clear' },
    ])
    expect((await rack.metalman('machine', 'get', 'n1')).status.phase).toBe('Erased')
  },
  STEP_MS,
)
