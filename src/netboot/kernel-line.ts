import { posix } from 'node:path'
import { armedInstall } from '../api/install.ts'
import type { BootNic, Machine } from '../api/machine-schema.ts'
import { cidrOf } from '../first-boot/host-settings.ts'
import { liveBoot } from '../images/systems/live.ts'

export interface InstallerBoot {
  /** Paths under the serve URL. */
  kernel: string
  initrd: string
  arguments: string
}

/** Boot files are public, so nothing here is secret; and every value was validated as an address or a plain URL. */
export function installerBoot(
  machine: Machine,
  nic: BootNic | undefined,
  serveUrl: string,
  discovers = false,
): InstallerBoot {
  const system = armedInstall(machine)?.system
  const isLive = nic !== undefined && system !== undefined && system.method !== 'image'
  const {
    kernel,
    initrd,
    arguments: own,
  } = isLive ? liveBoot(system, { serveUrl, nic }) : { kernel: 'vmlinuz', initrd: 'initrd', arguments: '' }
  const settings = {
    url: serveUrl,
    mac: nic?.mac,
    ip: nic && cidrOf(nic),
    gateway: nic?.gateway,
    dns: nic?.dns?.join(','),
    mode: discovers && 'discover',
  }
  const ours = Object.entries(settings).flatMap(([name, value]) => (value ? `metalman.${name}=${value}` : []))
  // Under UEFI, a kernel that is not told its initrd's name may not find it.
  return { kernel, initrd, arguments: [`initrd=${posix.basename(initrd)}`, own, ...ours].filter(Boolean).join(' ') }
}
