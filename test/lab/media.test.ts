import { debianDiskImage, tinyDiskImage } from '../support/disk-images.ts'
import { newSshKey, sshTo } from '../support/rack-ssh.ts'
import { startRack } from '../support/rack.ts'

const TEST_MS = 30 * 60_000

test(
  'Secure Boot installs from virtual media, with no DHCP server',
  async () => {
    const serverFlags = ['--dhcp-mode', 'off', '--tftp-port', 'off']
    await using rack = await startRack({ firmware: 'secure-boot', diskSize: '8G', serverFlags })

    const flags = [
      '--image',
      await debianDiskImage('cloud-init'),
      '--provisioner',
      'none',
      '--boot-protocol',
      'VirtualMedia',
    ]
    await rack.provision(...flags).endsWith(0)

    const { status } = await rack.metalman('machine', 'get', 'n1')
    expect(status).toMatchObject({ phase: 'Provisioned', hardware: { secureBoot: true } })
  },
  TEST_MS,
)

test(
  'an installer that fails is held with a shell',
  async () => {
    await using rack = await startRack({ firmware: 'bios', diskSize: '128M' })
    const key = await newSshKey(rack)
    await rack.provision('--image', '/no/such/image', '--ssh-key', key).endsWith(1)

    const flags = ['--image', await tinyDiskImage(), '--disk', 'serial=other', '--hold-on-failure', '--yes', '--wait']
    await rack.start('machine', 'repave', 'n1', ...flags).endsWith(1)

    await rack.waitFor('the shell', (serial) => serial.includes('a shell is open'))
    expect(await sshTo(rack, 'root')('cat /run/metalman/log')).toContain('no disk matches the rule')
  },
  TEST_MS,
)
