import fc from 'fast-check'
import { ipv4ToNumber, maskToPrefix, numberToIpv4, prefixToMask, sameSubnet } from '../../../src/common/ipv4.ts'

test('addresses survive the trip through a number', () => {
  fc.assert(
    fc.property(fc.ipV4(), (address) => numberToIpv4(ipv4ToNumber(address)) === address),
    { seed: 1 },
  )
})

test('every prefix length survives the trip through a mask', () => {
  for (let prefix = 0; prefix <= 32; prefix++) expect(maskToPrefix(prefixToMask(prefix))).toBe(prefix)
  expect(prefixToMask(22)).toBe('255.255.252.0')
})

test('a mask with a gap has no prefix length', () => expect(maskToPrefix('255.0.255.0')).toBeUndefined())

test('subnets are compared under the mask', () => {
  expect(sameSubnet('192.0.2.1', '192.0.2.127', '255.255.255.128')).toBe(true)
  expect(sameSubnet('192.0.2.1', '192.0.2.128', '255.255.255.128')).toBe(false)
})
