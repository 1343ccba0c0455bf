import fc from 'fast-check'
import { parse } from 'yaml'
import { bootNicsOf, nodeIpsOf } from '../../../src/api/machine.ts'
import { InputError } from '../../../src/common/errors.ts'
import { effectiveSpecOf } from '../../../src/store/profiles/resolve.ts'
import { filesFor, machineWith } from '../../support/first-boot.ts'
import { LAYOUTS, MACS } from '../../support/network-layouts.ts'

const LACP = LAYOUTS['LACP with tagged VLANs and jumbo frames']

function machineOn(network: unknown, netboot = {}, kubernetes?: object) {
  const dhcpLeases = [{ mac: MACS[0], ipv4: '10.0.0.11', subnetMask: '255.255.255.0' }]
  const machine = machineWith([], { network }, { dhcpLeases, ...netboot })
  machine.spec.kubernetes = kubernetes
  return { ...machine, effectiveSpec: effectiveSpecOf(machine, undefined) }
}

test.each([
  ['[port0, port1]', '[port0, prot1]', 'bonds.bond0.interfaces: there is no link "prot1"'],
  ['mtu: 1500', 'mtu: 9100', '9100 does not fit the MTU of "bond0", which is 9000'],
  ['mode: 802.3ad', 'mode: active-backup', 'lacp-rate: needs mode 802.3ad'],
  ['lacp-rate', 'lacp_rate', 'did you mean "lacp-rate"?'],
  ['via: 10.20.0.1', 'via: 10.21.0.1', '10.21.0.1 is in no subnet of this link'],
  ['10.30.0.11/24', '10.30.0.11', 'is not an address with a prefix length'],
  ['id: 30', 'id: 20', '"bond0" has that VLAN already'],
  ['id: 30', 'id: 4095', 'from 1 to 4094'],
  ['link: bond0, mtu', 'link: port0, mtu', '"port0" is in a bond'],
  ['storage:', 'storage-and-backup:', 'over the 15 characters'],
  [MACS[1], MACS[0], `another link matches ${MACS[0]}`],
  ['set-name: port1', 'dhcp4: true', 'its addresses and routes belong there'],
  ['network:', 'network:\n  version: 1', 'version 1 is not read'],
])('%s written as %s is refused', (right, wrong, message) => {
  expect(() => machineOn(LACP.replace(right, wrong))).toThrow(message)
})

test('a network that leaves the boot subnet without a route is refused', () => {
  expect(() => machineOn({ ethernets: { eno1: { addresses: ['10.5.0.11/24'] } } })).toThrow('no way back to the server')
})

test('every member of the bond gets the boot address', () => {
  expect(bootNicsOf(machineOn(LACP))).toMatchObject(MACS.slice(0, 2).map((mac) => ({ mac, ipv4: '10.0.0.11' })))
})

test('the node is on the link with the default route, unless it is told another', () => {
  expect(nodeIpsOf(machineOn(LACP))).toEqual(['10.20.0.11'])
  expect(nodeIpsOf(machineOn(LACP, {}, { nodeIPs: ['10.30.0.11'] }))).toEqual(['10.30.0.11'])
  expect(nodeIpsOf(machineOn(LAYOUTS['dual stack with a link-local gateway']))).toEqual(['10.0.0.11', '2001:db8::11'])
  expect(() => machineOn(LACP, {}, { nodeIPs: ['10.30.0.12'] })).toThrow('is on no link of its network')
})

test('what Rocky would drop from a network is refused', async () => {
  const { chooseProvisioner } = await import('../../../src/first-boot/first-boot.ts')
  const choosing = chooseProvisioner({}, machineOn(LACP, { image: 'rocky:9' }), { method: 'image' })
  await expect(choosing).rejects.toThrow(/rocky:9 would leave out part of the network: lacp-rate.*VLAN's mtu/)
})

test('what cloud-init is given reads back as the same network', async () => {
  for (const machine of Object.values(LAYOUTS).map((text) => machineOn(text))) {
    const { 'network-config': config } = await filesFor(machine, 'cloud-init')
    expect(machineOn(parse(config, { version: '1.1' })).effectiveSpec).toEqual(machine.effectiveSpec)
  }
})

test('a damaged network is taken or refused, and never crashes', () => {
  const words = ['', '[]', '{}', 'null', '-1', 'bond0', 'port0', '__proto__', '{{', '"::/0"', '*a', '\n']
  const damage = fc.tuple(fc.constantFrom(...Object.values(LAYOUTS)), fc.nat(), fc.constantFrom(...words))
  const outcomeOf = ([text, place, word]) => {
    const tokens = text.split(/([\w./]+)/)
    try {
      return machineOn(tokens.with((place % (tokens.length - 1)) | 1, word).join('')).effectiveSpec.os.network.version
    } catch (error) {
      return error instanceof InputError ? 2 : error
    }
  }
  fc.assert(
    fc.property(damage, (given) => void expect(outcomeOf(given)).toBe(2)),
    { seed: 18, numRuns: 400 },
  )
})
