import { findServerAddress, localAddressFor, neighbourMac } from '../../../src/net/interfaces.ts'

const netmask = '255.255.255.0'
const on = (interfaceName: string, address: string) => ({ interfaceName, address, netmask, mtu: 1500 })
const loopback = on('lo', '127.0.0.1')
const toRacks = { interfaceName: 'eth1', destination: '10.9.0.0', netmask, gateway: '10.2.0.254', metric: 0 }
const toWorld = { interfaceName: 'eth0', destination: '0.0.0.0', netmask: '0.0.0.0', gateway: '192.0.2.1', metric: 0 }
const host = {
  interfaceNames: ['lo', 'eth0', 'eth1', 'eth2'],
  addresses: [loopback, on('eth0', '192.0.2.2'), on('eth1', '10.1.0.1'), on('eth1', '10.2.0.1')],
  routes: [toRacks, toWorld],
}
const find = (query: object, network = {}) =>
  findServerAddress({ bindAddress: '0.0.0.0', leaseAddresses: [], ...query }, { ...host, ...network })

test.each([
  ['the named interface', { interfaceName: 'eth1', leaseAddresses: ['192.0.2.9'] }, {}, 'eth1', '10.1.0.1'],
  [
    'the subnet with the leases on that interface',
    { interfaceName: 'eth1', leaseAddresses: ['10.2.0.9'] },
    {},
    'eth1',
    '10.2.0.1',
  ],
  ['the bind address', { bindAddress: '10.2.0.1', leaseAddresses: ['192.0.2.9'] }, {}, 'eth1', '10.2.0.1'],
  ['any loopback address', { bindAddress: '127.0.0.7' }, {}, 'lo', '127.0.0.7'],
  ['the link with most leases', { leaseAddresses: ['192.0.2.9', '10.1.0.8', '10.1.0.9'] }, {}, 'eth1', '10.1.0.1'],
  ['the route to the leases', { leaseAddresses: ['10.9.0.9'] }, {}, 'eth1', '10.2.0.1'],
  ['the default route', { leaseAddresses: ['172.16.0.9'] }, {}, 'eth0', '192.0.2.2'],
  ['the only interface', {}, { routes: [], addresses: [loopback, on('eth1', '10.1.0.1')] }, 'eth1', '10.1.0.1'],
  ['loopback on a host with nothing else', {}, { routes: [], addresses: [loopback] }, 'lo', '127.0.0.1'],
])('the server address is that of %s', (_, query, network, interfaceName, address) => {
  expect(find(query, network)).toEqual({ interfaceName, address })
})

test.each([
  ['no-such-interface', { interfaceName: 'eth9' }, 'lo, eth0, eth1, eth2'],
  ['interface-without-address', { interfaceName: 'eth2' }, 'ip link set eth2 up'],
  ['no-such-address', { bindAddress: '10.3.0.1' }, 'eth0 (192.0.2.2)'],
  ['no-server-address', {}, 'eth0 (192.0.2.2), eth1 (10.1.0.1)'],
])('%s comes with what to choose from', (code, query, hint) => {
  const expected = expect.objectContaining({ code, hint: expect.stringContaining(hint) })
  expect(() => find(query, { routes: [] })).toThrow(expected)
})

test('loopback is reached from loopback, and is no neighbour', () => {
  expect([localAddressFor('127.0.0.9'), neighbourMac('127.0.0.9')]).toEqual(['127.0.0.1', undefined])
})
