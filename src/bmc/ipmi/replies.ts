// What ipmitool prints, and the bytes of the boot flags (IPMI 2.0, system boot option 5).
import type { BootDevice, SettledPower } from '../bmc.ts'

export type IpmiBootDevice = Exclude<BootDevice, 'http'>

export interface BootFlags {
  /** Firmware ignores the rest without this. */
  valid: boolean
  persistent: boolean
  efi: boolean
  /** `other` is a device that we never ask for, such as the firmware's set-up screen. */
  device: IpmiBootDevice | 'other'
}

export const BOOT_FLAGS_OPTION = 5

const VALID = 0x80
const PERSISTENT = 0x40
const EFI = 0x20
/** In the order of their selectors, which stand in bits 5 to 2 of the second byte. */
const DEVICES: IpmiBootDevice[] = ['none', 'pxe', 'disk']

export function parsePower(output: string): SettledPower | undefined {
  const state = /^Chassis Power is (on|off)\s*$/m.exec(output)?.[1]
  if (state === undefined) return undefined
  return state === 'on' ? 'On' : 'Off'
}

/** Lines of `Name : value`. Of several with one name, the first that has a value counts. */
export function parseFields(output: string): Map<string, string> {
  const fields = new Map<string, string>()
  for (const line of output.split('\n')) {
    const [name = '', ...rest] = line.replace(/\p{C}/gu, ' ').split(':')
    const value = rest.join(':').trim()
    if (value && !fields.has(name.trim())) fields.set(name.trim(), value)
  }
  return fields
}

/** The reply to Get System Boot Options as `ipmitool raw` prints it: a version, the option's number, its data. */
export function parseBootFlags(output: string): BootFlags | undefined {
  const words = output.trim().split(/\s+/)
  if (words.length < 4 || !words.every((word) => /^[0-9a-f]{2}$/i.test(word))) return undefined
  const [, option = 0, flags = 0, selector = 0] = Buffer.from(words.join(''), 'hex')
  // The top bit marks the option as invalid or locked.
  if ((option & 0x7f) !== BOOT_FLAGS_OPTION) return undefined
  return {
    valid: (flags & VALID) !== 0,
    persistent: (flags & PERSISTENT) !== 0,
    efi: (flags & EFI) !== 0,
    device: DEVICES[(selector >> 2) & 0x0f] ?? 'other',
  }
}

/** Every other bit is zero, since among them are "clear CMOS" and "lock the keyboard". */
export function encodeBootFlags({ valid, persistent, efi, device }: BootFlags & { device: IpmiBootDevice }): number[] {
  return [(valid ? VALID : 0) | (persistent ? PERSISTENT : 0) | (efi ? EFI : 0), DEVICES.indexOf(device) << 2, 0, 0, 0]
}
