import { writeFile } from 'node:fs/promises'
import { debianDiskImage } from '../support/disk-images.ts'
import { installWithSsh } from '../support/rack-ssh.ts'
import { startRack } from '../support/rack.ts'

// The first run also builds the images.
const TEST_MS = 40 * 60_000

const NETWORK = `network:
  version: 2
  ethernets:
    port0: { match: { macaddress: {{ index .MACs 0 }} } }
    port1: { match: { macaddress: {{ index .MACs 1 }} } }
  bonds:
    bond0:
      interfaces: [port0, port1]
      mtu: 9000
      parameters: { mode: 802.3ad, lacp-rate: fast, transmit-hash-policy: layer3+4 }
      addresses: [{{ .CIDR }}]
  vlans:
    bond0.20:
      id: 20
      link: bond0
      mtu: 9000
      addresses: [{{ .Vars.data }}/24]
`

test.each([
  // On a disk of this size, systemd is still growing the filesystem when cloud-init comes to it.
  { provisioner: 'cloud-init', user: 'debian', config: '#cloud-config\nlocale: false\n', diskSize: '3800G' },
  { provisioner: 'ignition', user: 'core', config: 'variant: fcos\nversion: 1.4.0\n', diskSize: '4G' },
] as const)(
  'a machine installs through an LACP port in fallback, and $provisioner brings up its bond and VLAN',
  async ({ provisioner, user, config, diskSize }) => {
    const image = await debianDiskImage(provisioner)
    await using rack = await startRack({ firmware: 'bios', diskSize, labFlags: ['--bond'] })
    const { hostAddress } = rack.lab.vlan
    const tagged = hostAddress.replace(/\d+$/, '77')
    await writeFile(rack.folder.join('network.yaml'), NETWORK)

    const network = ['--mac', rack.machine.secondMac, '--network-config', rack.folder.join('network.yaml')]
    const settings = ['--var', `data=${tagged}`, '--kernel-arg', 'transparent_hugepage=never', '--ntp', hostAddress]

    const ssh = await installWithSsh(rack, image, user, config, ...network, ...settings)

    const bond = await ssh('sudo cat /proc/net/bonding/bond0')
    expect(bond).toMatch(/IEEE 802.3ad[^]*layer3\+4[^]*Number of ports: 2/)
    const [link] = JSON.parse(await ssh('ip -json -details address show bond0.20'))
    expect(link).toMatchObject({ mtu: 9000, link: 'bond0', linkinfo: { info_data: { id: 20 } } })
    expect(link.addr_info[0]).toMatchObject({ local: tagged, prefixlen: 24 })
    expect(await ssh(`sudo ping -M do -s 8972 -c 1 -w 30 ${hostAddress}`)).toContain(`8980 bytes from ${hostAddress}`)
    expect(await ssh('cat /proc/cmdline')).toContain('transparent_hugepage=never')
    expect(await ssh('systemd-analyze cat-config systemd/timesyncd.conf')).toContain(`NTP=${hostAddress}`)
    expect(await ssh('systemctl --failed --plain --no-legend')).toBe('')
  },
  TEST_MS,
)
