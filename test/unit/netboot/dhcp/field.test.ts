import { DISCOVER, GUEST, LOCAL, pxe, rack, RELAY } from './rack.ts'

test('each registered architecture gets the loader of its firmware, or none and a warning with its name', () => {
  const loaders = {}
  for (let value = 0; value <= 41; value++) {
    const { ask, events } = rack()
    const { file } = ask(DISCOVER, { options: pxe(value) })
    if (file) loaders[value] = file.replace(/^http:.*\//, 'http ').replace('.loader', '')
    else expect(events.map(({ message }) => message).join()).toMatch(`architecture ${value}, `)
  }
  expect(loaders).toEqual({
    0: 'bios',
    6: 'uefi-ia32',
    7: 'uefi-amd64',
    9: 'uefi-amd64',
    11: 'uefi-arm64',
    15: 'http uefi-ia32',
    16: 'http uefi-amd64',
    17: 'http uefi-amd64',
    19: 'http uefi-arm64',
  })
})

test.each([
  ['b8:27:eb:00:00:01', {}],
  [LOCAL.mac, { 97: '\0RPi4000000000000' }],
])('a Raspberry Pi (%s) that calls itself a BIOS gets no x86 loader', (mac, options) => {
  const { ask, events } = rack({ leases: [{ ...LOCAL, mac }] })
  expect(ask(DISCOVER, { mac, options: { ...pxe(0), ...options } }).file).toBe('')
  expect(JSON.stringify(events)).toContain('Raspberry Pi')
  expect(ask(DISCOVER, { mac, options: { ...pxe(11), ...options } }).file).toBe('uefi-arm64.loader')
})

test("a host in a relay's secondary subnet is answered once the two are declared as one link", () => {
  const { subnetMask } = LOCAL
  const lease = { ...GUEST, ipv4: '203.0.113.5', subnetMask }
  const fields = { ...GUEST, giaddr: RELAY }
  const sharing = (...subnets: string[]) =>
    rack({ leases: [lease], sharedNetworks: [subnets.map((ipv4) => ({ ipv4, subnetMask }))] })
  expect(sharing('192.0.2.0', '203.0.113.0').silence(DISCOVER, fields).message).toContain('--shared-network')
  expect(sharing('198.51.100.0', '203.0.113.0').ask(DISCOVER, fields).yiaddr).toBe(lease.ipv4)
})
