import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { jest } from '@jest/globals'
import { bootFiles, netbootImage } from '../support/boot-images.ts'
import { BIN, cleanEnvironment, metalmanIn } from '../support/cli.ts'
import { startDnsmasq } from '../support/dnsmasq.ts'
import { startDockerRegistry } from '../support/docker-registry.ts'
import { tempDir } from '../support/files.ts'
import type { Network } from '../support/netns.ts'
import { writeOciLayout } from '../support/oci.ts'
import { createGuestNetwork, startGuest, type Firmware } from '../support/qemu.ts'
import { startServePxe } from '../support/serve.ts'

const MAC = '52:54:00:77:00:01'
const ADDRESS = '10.77.0.50'
const LOCKDOWN = 'Kernel is locked down from EFI Secure Boot'
const USERSPACE_REPORT = /userspace reached with: (.*) \(end\)/
const BOOT_TIMEOUT_MS = 180_000

jest.setTimeout(BOOT_TIMEOUT_MS + 60_000)
beforeAll(bootFiles, 600_000)

type Boot = { name: string; firmware: Firmware; create: string[]; serve?: string[]; qemu?: string[]; until?: string }

/** Registers a machine, starts the server, and watches the boot until its userspace reports, or `until` shows. */
async function netboot(network: Network, { name, firmware, create, serve = [], qemu, until }: Boot) {
  await using state = await tempDir()
  const env = cleanEnvironment(state.path)
  await network.mustRun(process.execPath, [BIN, 'machine', 'create', name, '--mac', MAC, ...create], { env })
  const args = ['--dhcp-interface', network.bridge, '--log-format', 'json', ...serve]
  await using server = await startServePxe({ stateDir: state.path, namespace: network, args })
  await using guest = await startGuest(network, { firmware, mac: MAC, args: qemu })

  const [, kernelLine] = await guest.waitFor(until ?? USERSPACE_REPORT, BOOT_TIMEOUT_MS).catch((error) => {
    throw new Error(`${error.message}\nserve-pxe logged:\n${server.log()}`)
  })
  if (!until) expect(kernelLine!.split(' ')).toEqual(expect.arrayContaining([`name=${name}`, `mac=${MAC}`]))
  expect(await server.stop()).toEqual({ status: 0, signal: null })
  // What firmware does routinely, such as aborting a size probe or asking for optional files, must alarm nobody.
  expect(server.events().filter(({ level }) => level !== 'info' && level !== 'debug')).toEqual([])

  const logOf = (service: string) =>
    server.events().flatMap((event) => (event.service === service && event.machine === name ? [event.message] : []))
  return { screen: guest.output(), tftp: logOf('tftp').join('\n'), http: logOf('http').join('\n') }
}

const leased = (image: string) => ['--ip', `${ADDRESS}/24`, '--netboot-image', image]

test('a BIOS machine whose ROM is iPXE goes straight to its script', async () => {
  await using network = await createGuestNetwork()
  await using image = await netbootImage('ipxe')
  const boot = await netboot(network, { name: 'bios-ipxe', firmware: 'bios', create: leased(`dir:${image.path}`) })

  expect(boot.screen).toContain(`net0: ${ADDRESS}/255.255.255.0`)
  expect(boot.tftp).toBe('')
  expect(boot.http).toContain('boot.ipxe')
})

test('a BIOS machine with a plain PXE ROM reaches its script through undionly.kpxe, loaded once', async () => {
  await using network = await createGuestNetwork()
  await using image = await netbootImage('ipxe')
  // QEMU has no PXE ROM but iPXE, so one that passes for gPXE, which cannot run our script, stands in.
  await using rom = await tempDir({
    script: '#!ipxe\nset user-class gPXE\ndhcp\nclear user-class\nchain ${filename}\n',
  })
  const qemu = ['-kernel', join(await bootFiles(), 'ipxe.lkrn'), '-initrd', rom.join('script')]
  const boot = await netboot(network, {
    name: 'bios-pxe',
    firmware: 'bios',
    create: leased(`dir:${image.path}`),
    qemu,
    // From here on it is the boot above, but a minute slower through an emulated UNDI driver.
    until: 'http://10.77.0.1:8880/vmlinuz...',
  })

  expect(boot.screen).toContain('using undionly')
  expect(boot.tftp.match(/undionly\.kpxe/g)).toHaveLength(1)
  expect(boot.http).toContain('boot.ipxe')
})

test('a UEFI machine boots by PXE from an image in a registry', async () => {
  await using network = await createGuestNetwork()
  await using image = await netbootImage('ipxe')
  await using layout = await tempDir()
  const files = readdirSync(image.path).map((name) => [name, readFileSync(image.join(name))])
  const local = await writeOciLayout(layout.path, Object.fromEntries(files))
  await using registry = await startDockerRegistry({ namespace: network.name })
  const reference = await registry.push(local.reference, 'netboot:v1')
  const boot = await netboot(network, { name: 'uefi-pxe', firmware: 'uefi-pxe', create: leased(reference) })

  expect(boot.screen).toContain('NBP filename is snponly.efi')
  expect(boot.tftp).toContain('snponly.efi')
  expect(boot.screen).not.toContain(LOCKDOWN)
})

test('a UEFI machine boots the default image by HTTP alone', async () => {
  await using network = await createGuestNetwork()
  await using image = await netbootImage('ipxe')
  const boot = await netboot(network, {
    name: 'uefi-http',
    firmware: 'uefi-http',
    create: ['--ip', `${ADDRESS}/24`],
    serve: ['--default-netboot-image', `dir:${image.path}`],
  })

  expect(boot.screen).toContain('Start HTTP Boot over IPv4')
  expect(boot.http).toContain('snponly.efi')
  expect(boot.tftp).toBe('')
})

test('a machine with Secure Boot on boots through signed shim and GRUB', async () => {
  await using network = await createGuestNetwork()
  await using image = await netbootImage('signed')
  const boot = await netboot(network, { name: 'secure', firmware: 'secure-boot', create: leased(`dir:${image.path}`) })

  expect(boot.screen).toContain(LOCKDOWN)
  expect(boot.tftp).toMatch(/shimx64\.efi.*grubx64\.efi.*grub\.cfg/s)
  expect(boot.http).toContain('vmlinuz')
})

test('Secure Boot that refuses an unsigned loader is what explain guesses', async () => {
  await using network = await createGuestNetwork()
  await using image = await netbootImage('ipxe')
  await using state = await tempDir()
  const metalman = metalmanIn(state.path)
  await metalman(['machine', 'create', 'n1', '--mac', MAC, ...leased(`dir:${image.path}`)])
  await using server = await startServePxe({
    stateDir: state.path,
    namespace: network,
    args: ['--dhcp-interface', network.bridge],
  })
  await using guest = await startGuest(network, { firmware: 'secure-boot', mac: MAC })

  await guest.waitFor('Access Denied', BOOT_TIMEOUT_MS)
  await server.stop()

  expect((await metalman(['machine', 'explain', 'n1'])).stdout).toMatch(
    /cause: loader-silent\n.*snponly.efi.*\nguess: Secure Boot/,
  )
})

test('a UEFI machine that gets its address from dnsmasq boots by proxy, through port 4011', async () => {
  await using network = await createGuestNetwork()
  await using image = await netbootImage('ipxe')
  const router = await network.addHost({ address: '10.77.0.2/24' })
  const dnsmasq = await startDnsmasq(router, ['--dhcp-range=10.77.0.100,10.77.0.200'])
  const counter = 'table ip watch { chain out { type filter hook output priority 0; udp sport 4011 counter; }; }\n'
  await network.mustRun('nft', [counter])
  const boot = await netboot(network, {
    name: 'proxied',
    firmware: 'uefi-pxe',
    create: ['--netboot-image', `dir:${image.path}`],
    serve: ['--dhcp-mode', 'proxy'],
  })

  const [, address] = await dnsmasq.waitFor(new RegExp(`DHCPACK\\(eth0\\) (\\S+) ${MAC}`))
  expect(boot.screen).toContain(`Station IP address is ${address}`)
  expect(await network.mustRun('nft', ['list', 'table', 'ip', 'watch'])).toMatch(/counter packets [1-9]/)
  expect(boot.tftp).toContain('snponly.efi')
})
