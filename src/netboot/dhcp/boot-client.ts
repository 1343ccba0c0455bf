// What a request says about the program that sent it.
import type { Firmware } from '../../api/machine.ts'
import type { BootClient } from '../contracts.ts'
import { OPTION, type Options, subOptions } from './packet.ts'

export interface Netbooter extends BootClient {
  /** The class that the client looks for in option 60 of a reply. */
  vendorClass: 'PXEClient' | 'HTTPClient'
  /** An iPXE that cannot run our script, and so is given the loader as plain firmware is. */
  limitedIpxe: boolean
}

/** By IANA processor architecture type. RFC 4578 and real firmware disagree on 7 and 9, so they are alike. */
const ARCHITECTURES = new Map<number, BootClient>([
  [0, { firmware: 'bios', method: 'pxe' }],
  [6, { firmware: 'uefi-ia32', method: 'pxe' }],
  [7, { firmware: 'uefi-amd64', method: 'pxe' }],
  [9, { firmware: 'uefi-amd64', method: 'pxe' }],
  [11, { firmware: 'uefi-arm64', method: 'pxe' }],
  [15, { firmware: 'uefi-ia32', method: 'http' }],
  [16, { firmware: 'uefi-amd64', method: 'http' }],
  [19, { firmware: 'uefi-arm64', method: 'http' }],
])
const IPXE_FEATURE = { http: 0x13, bzImage: 0x18, efi: 0x24 } as const

function architecturesOf(options: Options, vendorClass: string): number[] {
  const list = options.get(OPTION.architecture)
  if (!list || list.length < 2) return [Number(/:Arch:(\d{5})/.exec(vendorClass)?.[1] ?? 0)]
  const architectures: number[] = []
  for (let at = 0; at + 1 < list.length; at += 2) architectures.push(list.readUInt16BE(at))
  return architectures
}

/** iPXE sends its class bare; RFC 3004 wants a list with a length before each. */
function hasUserClass(options: Options, name: string): boolean {
  const classes = options.get(OPTION.userClass)?.toString('latin1')
  return classes !== undefined && (classes === name || classes.includes(String.fromCharCode(name.length) + name))
}

/**
 * The name proves nothing: VirtualBox's ROM says iPXE but cannot load Linux, and FlexBoot can but says otherwise.
 * So the feature list decides. Without one the name is believed, since the loader would only bring the client back.
 */
function runsScripts(options: Options, firmware: Firmware): boolean {
  const featureList = options.get(OPTION.ipxe)
  if (!featureList) return hasUserClass(options, 'iPXE')
  // gPXE lists the same features but does not know iPXE's script language.
  if (hasUserClass(options, 'gPXE')) return false
  const features = subOptions(featureList)
  const has = (feature: number): boolean => Boolean(features.get(feature)?.[0])
  return has(IPXE_FEATURE.http) && has(firmware === 'bios' ? IPXE_FEATURE.bzImage : IPXE_FEATURE.efi)
}

/** Undefined for a client that is not netbooting, such as an operating system. */
export function identifyClient(options: Options): Netbooter | { unknownArchitectures: number[] } | undefined {
  const vendor = options.get(OPTION.vendorClass)?.toString('latin1') ?? ''
  const saysHttp = vendor.startsWith('HTTPClient')
  const isIpxe = options.has(OPTION.ipxe) || hasUserClass(options, 'iPXE')
  if (!saysHttp && !isIpxe && !vendor.startsWith('PXEClient') && !options.has(OPTION.architecture)) return undefined

  const architectures = architecturesOf(options, vendor)
  const known = architectures.map((value) => ARCHITECTURES.get(value)).find((client) => client !== undefined)
  if (!known) return { unknownArchitectures: architectures }
  const { firmware } = known
  if (runsScripts(options, firmware)) {
    return { firmware, method: 'ipxe', vendorClass: saysHttp ? 'HTTPClient' : 'PXEClient', limitedIpxe: false }
  }
  return saysHttp || known.method === 'http'
    ? { firmware, method: 'http', vendorClass: 'HTTPClient', limitedIpxe: isIpxe }
    : { firmware, method: 'pxe', vendorClass: 'PXEClient', limitedIpxe: isIpxe }
}
