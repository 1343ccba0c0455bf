import type { Path } from '../../common/yaml-documents.ts'
import type { Config, Filesystem, Luks, Partition } from '../config.ts'
import type { Input } from '../input.ts'
import type { Context } from './context.ts'
import type { BootDevice } from './schema.ts'

// A mirror repeats the partitions of the OS image: none may be smaller, and the first must stay where it is.
const BIOS = { label: 'bios', sizeMiB: 1, typeGuid: '21686148-6449-6E6F-744E-656564454649' }
const PREP = { label: 'prep', sizeMiB: 4, typeGuid: '9E1A2D38-C612-4316-AA26-8B49521E5A8B' }
const ESP = { label: 'esp', sizeMiB: 127, typeGuid: 'C12A7328-F81F-11D2-BA4B-00A0C93EC93B' }
const RESERVED = { label: 'reserved', sizeMiB: 1, typeGuid: '8DA63339-0007-60C0-C436-083AC8230908' }
const SYSTEM: Partition[] = [{ label: 'boot', sizeMiB: 384 }, { label: 'root' }]

interface Layout {
  /** Absent where the boot disk cannot be mirrored. */
  firmware?: Partition[]
  /** Where root is not found by its label, the user names the disk. */
  root?: { disk: string; partition: number }
  sinceFcos?: number
}

const LAYOUTS = new Map<string, Layout>([
  ['aarch64', { firmware: [RESERVED, ESP] }],
  ['ppc64le', { firmware: [PREP, RESERVED] }],
  ['s390x-eckd', { sinceFcos: 6, root: { disk: '/dev/dasd', partition: 2 } }],
  ['s390x-virt', { sinceFcos: 6 }],
  ['s390x-zfcp', { sinceFcos: 6, root: { disk: '/dev/sd', partition: 4 } }],
  ['x86_64', { firmware: [BIOS, ESP] }],
])

const AT = ['bootDevice']

function checkMirror({ layout: name, mirror }: BootDevice, layout: Layout, context: Context): void {
  const count = mirror?.devices?.length ?? 0
  if (count === 0) return
  if (count === 1) context.error([...AT, 'mirror', 'devices'], 'a mirror needs at least two devices')
  if (!layout.firmware) context.error([...AT, 'layout'], `the boot disk cannot be mirrored on ${name}`)
  if (name !== undefined) return
  const advice = 'set boot_device.layout to x86_64, aarch64 or ppc64le'
  if (context.dialect.fcos >= 7) context.error([...AT, 'mirror'], `a mirror needs a layout; ${advice}`)
  else context.warn([...AT, 'mirror'], `assuming the layout x86_64; ${advice}`)
}

function checkLuks({ layout: name, luks = {} }: BootDevice, { root }: Layout, context: Context): void {
  const at = [...AT, 'luks']
  if (root && !new RegExp(`${root.disk}[a-z]$`).test(luks.device ?? '')) {
    context.error([...at, 'device'], `the layout ${name} needs a whole disk here, such as ${root.disk}a`)
  }
  const hasClevis = luks.tpm2 || luks.tang?.length
  if (luks.cex?.enabled) {
    if (!name?.startsWith('s390x')) context.error([...at, 'cex'], 'needs one of the s390x layouts')
    if (hasClevis) context.error([...at, 'cex'], 'cannot be combined with tang or tpm2')
  } else if (!hasClevis && (luks.device || luks.threshold || luks.discard)) {
    const message = 'nothing is encrypted without a way to unlock it; set tpm2, tang or cex'
    if (luks.device && context.dialect.fcos >= 7) context.error(at, message)
    else context.warn(at, message)
    return
  }
  if (luks.device && !root) context.warn([...at, 'device'], 'ignored; only s390x-eckd and s390x-zfcp use it')
}

function formatted(device: string, format: string, label: string): Filesystem {
  return { device, format, label, wipeFilesystem: true }
}

function mirrored(devices: string[], firmware: Partition[]): NonNullable<Config['storage']> {
  const members = (label: string): string[] => devices.map((_, index) => `/dev/disk/by-partlabel/${label}-${index + 1}`)
  const espDevices = firmware.includes(ESP) ? members('esp') : []
  return {
    disks: devices.map((device, index) => ({
      device,
      wipeTable: true,
      partitions: [...firmware, ...SYSTEM].map((it) => ({ ...it, label: `${it.label}-${index + 1}` })),
    })),
    raid: [
      // With its superblock at the end, a member looks like a plain filesystem to the boot loader.
      { name: 'md-boot', level: 'raid1', devices: members('boot'), options: ['--metadata=1.0'] },
      { name: 'md-root', level: 'raid1', devices: members('root') },
    ],
    filesystems: [
      ...espDevices.map((device, index) => formatted(device, 'vfat', `esp-${index + 1}`)),
      formatted('/dev/md/md-boot', 'ext4', 'boot'),
    ],
  }
}

function encrypted({ luks = {} }: BootDevice, { root }: Layout, rootDevice: string): Luks | undefined {
  const { cex, device, discard, ...clevis } = luks
  if (!cex?.enabled && !clevis.tpm2 && !clevis.tang?.length) return undefined
  return {
    name: 'root',
    label: 'luks-root',
    device: root && device ? `${device}${root.partition}` : rootDevice,
    wipeVolume: true,
    ...(discard !== undefined && { discard }),
    ...(cex?.enabled ? { cex } : { clevis }),
  }
}

function originOf([, list, index, field, ...rest]: Path): Path {
  if (list === 'disks' && index !== undefined) return [...AT, 'mirror', 'devices', index]
  if (list === 'luks') return [...AT, 'luks', ...(field === 'clevis' ? rest : field === 'discard' ? [field] : [])]
  return list === 'raid' ? [...AT, 'mirror'] : AT
}

/** The disks, arrays, volume and filesystems that move the root filesystem onto a mirror, LUKS, or both. */
export function bootDevice(boot: BootDevice, context: Context): Input | undefined {
  const layouts = new Map([...LAYOUTS].filter(([, { sinceFcos = 0 }]) => context.dialect.fcos >= sinceFcos))
  const layout = layouts.get(boot.layout ?? 'x86_64')
  if (!layout) {
    const newer = LAYOUTS.has(boot.layout ?? '') ? '; the s390x layouts need fcos 1.6.0 or openshift 4.19.0' : ''
    context.error([...AT, 'layout'], `must be one of ${[...layouts.keys()].join(', ')}${newer}`)
    return undefined
  }
  checkMirror(boot, layout, context)
  checkLuks(boot, layout, context)

  const devices = boot.mirror?.devices ?? []
  const mirror = devices.length > 0 && layout.firmware ? mirrored(devices, layout.firmware) : undefined
  const luks = encrypted(boot, layout, mirror ? '/dev/md/md-root' : '/dev/disk/by-partlabel/root')
  if (!mirror && !luks) return undefined
  const root = formatted(luks ? '/dev/mapper/root' : '/dev/md/md-root', 'xfs', 'root')
  const storage = { ...mirror, ...(luks && { luks: [luks] }), filesystems: [...(mirror?.filesystems ?? []), root] }
  return context.input({ storage }, originOf)
}
