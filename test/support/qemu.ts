import { randomBytes } from 'node:crypto'
import { startDnsmasq } from './dnsmasq.ts'
import { createNetwork, type Network } from './netns.ts'

export type Firmware = 'bios' | 'uefi-pxe' | 'uefi-http' | 'secure-boot'

// With `snapshot`, what the firmware writes to its variables is thrown away.
const ovmf = (variant = '') => [
  ['-drive', `if=pflash,format=raw,readonly=on,file=/usr/share/OVMF/OVMF_CODE_4M${variant}.fd`],
  ['-drive', `if=pflash,format=raw,snapshot=on,file=/usr/share/OVMF/OVMF_VARS_4M${variant}.fd`],
  ['-fw_cfg', 'name=opt/org.tianocore/IPv6PXESupport,string=n'],
]

const FIRMWARE_FLAGS: Record<Firmware, string[][]> = {
  bios: [],
  'uefi-pxe': ovmf(),
  'uefi-http': [...ovmf(), ['-fw_cfg', 'name=opt/org.tianocore/IPv4PXESupport,string=n']],
  'secure-boot': [...ovmf('.ms'), ['-machine', 'smm=on'], ['-global', 'driver=cfi.pflash01,property=secure,value=on']],
}

/** A network for guests. It has an IPv6 router that leads nowhere, because iPXE waits 15 s to hear from one. */
export async function createGuestNetwork() {
  const network = await createNetwork()
  try {
    await network.ip('address', 'add', 'fd77::1/64', 'dev', network.bridge, 'nodad')
    await network.ip('address', 'add', 'fe80::1/64', 'dev', network.bridge, 'nodad')
    await startDnsmasq(network, ['--enable-ra', '--dhcp-range=fd77::,ra-only', `--ra-param=${network.bridge},0,0`])
    return network
  } catch (error) {
    await network[Symbol.asyncDispose]()
    throw error
  }
}

/** Powers on a diskless guest on the network's bridge. The process's output is the guest's serial console. */
export async function startGuest(network: Network, guest: { firmware: Firmware; mac: string; args?: string[] }) {
  const tap = `tap${randomBytes(4).toString('hex')}`
  await network.addTap({ name: tap, bridge: network.bridge })
  // Without the card's iPXE ROM, UEFI uses its own network stack, as it does on a server.
  const rom = guest.firmware === 'bios' ? '' : ',romfile='
  const flags = [
    // Emulation behaves alike everywhere; KVM is missing or broken on many build machines.
    ['-accel', 'tcg'],
    // `graphics=off` puts the BIOS's messages on the serial port.
    ['-machine', 'q35,graphics=off'],
    ['-m', '512', '-nodefaults', '-no-reboot'],
    ['-display', 'none', '-serial', 'stdio'],
    ['-device', 'virtio-rng-pci'],
    ['-netdev', `tap,id=nic,ifname=${tap},script=no,downscript=no`],
    ['-device', `virtio-net-pci,netdev=nic,mac=${guest.mac},bootindex=1${rom}`],
    ...FIRMWARE_FLAGS[guest.firmware],
    guest.args ?? [],
  ]
  return network.start('qemu-system-x86_64', flags.flat())
}
