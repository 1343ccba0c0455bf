type Listener = { port: number | 'off' }

/** The part of a server's settings that its surroundings must allow for. */
export interface Needs extends Record<'tftp' | 'http' | 'https' | 'health', Listener> {
  bindAddress: string
  dhcp: Listener & { interfaceName?: string; autoInterface?: boolean }
  floatingAddress?: string
}

/** The Linux capabilities that a server with these settings needs, without their `CAP_`. */
export function capabilitiesFor({ dhcp, tftp, http, https, health, floatingAddress }: Needs): string[] {
  const hasLowPort = [dhcp, tftp, http, https, health].some(({ port }) => port !== 'off' && port > 0 && port < 1024)
  // Kernels before 5.7 ask for it to tie a socket to an interface, and arping does on all.
  const isOnLink = dhcp.port !== 'off' && (dhcp.interfaceName !== undefined || dhcp.autoInterface === true)
  const needs = { NET_BIND_SERVICE: hasLowPort, NET_RAW: isOnLink || floatingAddress, NET_ADMIN: floatingAddress }
  return Object.entries(needs).flatMap(([name, isNeeded]) => (isNeeded ? name : []))
}
