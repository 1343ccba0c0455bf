import { debianDiskImage, tinyDiskImage } from '../support/disk-images.ts'
import { mustRun } from '../support/process.ts'
import { installWithSsh } from '../support/rack-ssh.ts'
import { type Rack, startRack } from '../support/rack.ts'

// The first run also builds the images.
const TEST_MS = 40 * 60_000

const USER_DATA = `#cloud-config
write_files:
  - path: /etc/greeting
    content: grüß dich
runcmd:
  - cp /etc/greeting /var/lib/greeted
`

const BUTANE = `variant: fcos
version: 1.4.0
storage:
  files:
    - path: /etc/greeting
      contents:
        inline: grüß dich
systemd:
  units:
    - name: greet.service
      enabled: true
      contents: |
        [Service]
        Type=oneshot
        ExecStart=cp /etc/greeting /var/lib/greeted
        [Install]
        WantedBy=multi-user.target
`

async function expectConfigured(rack: Rack, ssh: (command: string) => Promise<string>) {
  expect(await ssh('hostname')).toBe('n1')
  const [link] = JSON.parse(await ssh('ip -json -4 address show scope global'))
  expect(link.addr_info).toMatchObject([{ local: rack.machine.address, prefixlen: 24 }])
  // The server would lease the same address.
  expect(link.addr_info[0].dynamic).toBeUndefined()
  expect(await ssh('cat /var/lib/greeted')).toBe('grüß dich')
  expect(await ssh('systemctl --failed --plain --no-legend')).toBe('')
}

test(
  'Debian with cloud-init is installed under Secure Boot and comes up configured',
  async () => {
    const image = await debianDiskImage('cloud-init')
    await using rack = await startRack({ firmware: 'secure-boot', diskSize: '4G' })

    const ssh = await installWithSsh(rack, image, 'debian', USER_DATA)

    await expectConfigured(rack, ssh)
    expect(await ssh('sudo cat /sys/kernel/security/lockdown')).toContain('[integrity]')
    expect(await ssh('sudo cloud-init status --wait --long')).toMatch(/extended_status: done[^]*DataSourceNoCloud/)
    const { status } = await rack.metalman('machine', 'get', 'n1')
    expect(status.hardware).toMatchObject({ firmware: 'uefi', secureBoot: true })
  },
  TEST_MS,
)

test(
  'Debian with Ignition is installed by a BIOS that tries the network first, and comes up configured',
  async () => {
    const image = await debianDiskImage('ignition')
    await using rack = await startRack({ firmware: 'bios', diskSize: '4G', labFlags: ['--network-first'] })

    const ssh = await installWithSsh(rack, image, 'core', BUTANE)

    await expectConfigured(rack, ssh)
    const { status } = await rack.metalman('machine', 'get', 'n1')
    expect(status).toMatchObject({ hardware: { firmware: 'bios' }, install: { provisioner: 'ignition' } })
  },
  TEST_MS,
)

test(
  'an arm64 machine netboots the installer, which reports its hardware and writes the disk',
  async () => {
    const image = await tinyDiskImage()
    await using rack = await startRack({ arch: 'arm64', firmware: 'uefi', diskSize: '64M' })

    // The image is for amd64, so no first boot is awaited.
    await rack.provision('--image', image, '--provisioner', 'none').endsWith(0)

    const { mac, disks } = rack.machine
    const { status } = await rack.metalman('machine', 'get', 'n1')
    expect(status.hardware).toMatchObject({
      firmware: 'uefi',
      nics: [{ mac }],
      disks: [{ serial: disks[0].serial, bytes: disks[0].bytes }],
    })
    expect(await mustRun('sfdisk', ['--dump', disks[0].path])).toContain('name="EFI-SYSTEM"')
  },
  TEST_MS,
)
