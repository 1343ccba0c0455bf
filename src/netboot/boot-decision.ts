// What does this machine boot now? Pure: no socket, file or clock.
import type { Machine } from '../api/machine-schema.ts'
import { diskImageOf } from '../api/machine.ts'
import type { NetbootMetadata } from '../images/metadata.ts'
import { isArmed } from '../api/install.ts'
import type { BootClient, BootOffer } from './contracts.ts'

const IPXE_BINARY = /ipxe|undionly|snponly/i

/** With a disk image or an earlier install, a machine is never netbooted unasked: that would start an installer. */
export function bootsFromNetwork(machine: Machine): boolean {
  const isDiskless = diskImageOf(machine) === undefined && machine.status?.install === undefined
  return isDiskless || (isArmed(machine) && !machine.status?.netboot?.media)
}

export function chooseLoader(client: BootClient, metadata: NetbootMetadata, serveUrl: string): BootOffer {
  const { method, firmware } = client
  const asUrl = (path: string): BootOffer => ({ kind: 'boot', file: fileUrl(serveUrl, path) })
  // iPXE repeats DHCP once loaded; offering it the loader again would loop for ever.
  if (method === 'ipxe' && metadata.ipxeScript) return asUrl(metadata.ipxeScript)

  const loader = method === 'http' ? httpLoader(client, metadata) : tftpLoader(client, metadata)
  if (!loader) {
    const reason = `the netboot image has no loader for ${firmware}; name one under "loaders" in its metadata.yaml`
    return { kind: 'none', type: 'no-loader', reason }
  }
  if (method === 'ipxe' && IPXE_BINARY.test(loader.split('/').at(-1) ?? '')) {
    const reason = 'iPXE is running, but the netboot image has no script for it; set "ipxeScript" in its metadata.yaml'
    return { kind: 'none', type: 'no-loader', reason }
  }
  return method === 'http' ? asUrl(loader) : { kind: 'boot', file: loader }
}

function tftpLoader({ firmware }: BootClient, metadata: NetbootMetadata): string | undefined {
  return metadata.loaders?.[firmware] ?? metadata.dhcpBootImageName
}

function httpLoader(client: BootClient, metadata: NetbootMetadata): string | undefined {
  // An image with several architectures has one httpBootPath, and that is the x86-64 file.
  const ownLoader = client.firmware === 'uefi-amd64' ? undefined : metadata.loaders?.[client.firmware]
  return ownLoader ?? metadata.httpBootPath ?? tftpLoader(client, metadata)
}

/** Every file that firmware may be told to start from. */
export function loaderPaths(metadata: NetbootMetadata): string[] {
  const paths = [metadata.dhcpBootImageName, metadata.httpBootPath, ...Object.values(metadata.loaders ?? {})]
  return paths.filter((path) => path !== undefined)
}

function fileUrl(serveUrl: string, path: string): string {
  return `${serveUrl}/${path.split('/').filter(Boolean).map(encodeURIComponent).join('/')}`
}
