// Flatcar and Fedora CoreOS are installed from their own live media, in which our installer's scripts run.
import { readdirSync, readFileSync } from 'node:fs'
import { isIPv4 } from 'node:net'
import type { PreparedSystem } from '../../api/install-status.ts'
import type { BootNic } from '../../api/machine-schema.ts'
import { packagePath } from '../../common/package-files.ts'

/** The names under which a live system's boot files are kept and served. */
export const LIVE_FILES = { kernel: 'kernel', initrd: 'initrd', rootfs: 'rootfs' } as const

const FILES = 'install/files'
const INTERFACE = 'metalman0'
const SCRIPTS = '/opt/metalman'
const UNIT = 'metalman-install.service'

export interface LiveBoot {
  /** Both are paths under the server's URL. */
  kernel: string
  initrd: string
  arguments: string
}

function networkArguments({ mac, ipv4, subnetMask, gateway = '', dns = [] }: BootNic): string[] {
  if (!ipv4) return []
  // Flatcar's initramfs takes name servers only from `ip=`, which has room for two.
  const firstServers = dns.filter((server) => isIPv4(server)).slice(0, 2)
  return [
    `ifname=${INTERFACE}:${mac}`,
    [`ip=${ipv4}::${gateway}:${subnetMask}::${INTERFACE}:none`, ...firstServers].join(':'),
    ...dns.map((server) => `nameserver=${server}`),
  ]
}

/** How a machine netboots the live media of `system`, whose method is `flatcar` or `fcos`. */
export function liveBoot(system: PreparedSystem, { serveUrl, nic }: { serveUrl: string; nic: BootNic }): LiveBoot {
  const base = serveUrl.replace(/\/+$/, '')
  const own =
    system.method === 'flatcar'
      ? ['flatcar.first_boot=1']
      : [
          `coreos.live.rootfs_url=${base}/${FILES}/${LIVE_FILES.rootfs}`,
          'ignition.firstboot',
          'ignition.platform.id=metal',
        ]
  return {
    kernel: `${FILES}/${LIVE_FILES.kernel}`,
    initrd: `${FILES}/${LIVE_FILES.initrd}`,
    arguments: [...own, `ignition.config.url=${base}/install/live.ign`, ...networkArguments(nic)].join(' '),
  }
}

/** The live system's Ignition config. It is the same for every machine, and holds no secret. */
export function liveIgnition(): string {
  const read = (...path: string[]): Buffer => readFileSync(packagePath('templates', ...path))
  const script = (folder: string, name: string): object => ({
    path: `${SCRIPTS}/${name}`,
    mode: 0o755,
    contents: { source: `data:;base64,${read(folder, name).toString('base64')}` },
  })
  const installer = readdirSync(packagePath('templates', 'installer')).sort()
  const files = [script('live', 'start'), ...installer.map((name) => script('installer', name))]
  return JSON.stringify({
    ignition: { version: '3.3.0' },
    storage: { files },
    systemd: { units: [{ name: UNIT, enabled: true, contents: read('live', UNIT).toString() }] },
  })
}
