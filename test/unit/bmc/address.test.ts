import fc from 'fast-check'
import { bmcKey, normalizeFingerprint, parseBmcAddress } from '../../../src/api/bmc-address.ts'
import { bmcSpec } from '../../support/bmc.ts'
import { machine } from '../../support/machines.ts'

const keyOf = (url) => bmcKey(machine('n1', {}, { redfish: bmcSpec({ url }) }))
const PREFIXES = ['redfish', 'redfish-virtualmedia', 'redfish-uefihttp'].concat(
  ['idrac', 'ilo5'].flatMap((vendor) => [`${vendor}-redfish`, `${vendor}-virtualmedia`]),
)

test.each(PREFIXES)('%s:// is HTTPS unless it says +http', (prefix) => {
  expect(['', '+https', '+http'].map((suffix) => parseBmcAddress(`${prefix}${suffix}://h`))).toEqual(
    ['https://h', 'https://h', 'http://h'].map((origin) => ({ protocol: 'redfish', origin })),
  )
})

test.each([
  ['h', 'https://h'],
  ['h:443', 'https://h'],
  ['10.0.0.5:80', 'https://10.0.0.5:80'],
  ['HTTP://BMC:80/', 'http://bmc'],
  ['2001:db8:0::5', 'https://[2001:db8::5]'],
  ['[2001:db8::5]:8443', 'https://[2001:db8::5]:8443'],
  ['redfish://h/redfish/v1/', 'https://h'],
  ['h/redfish/v1/Systems/System.Embedded.1', 'https://h', '/redfish/v1/Systems/System.Embedded.1'],
])('%s is Redfish at %s', (...[text, origin, systemPath]) => {
  expect(parseBmcAddress(text)).toEqual({ protocol: 'redfish', origin, systemPath })
})

test('IPMI has a host without brackets, and port 623 by default', () => {
  expect(parseBmcAddress('ipmi://h')).toEqual({ protocol: 'ipmi', host: 'h', port: 623 })
  expect(parseBmcAddress('ipmi://[::1]:80')).toEqual({ protocol: 'ipmi', host: '::1', port: 80 })
})

test.each(
  ['', 'https://', 'ftp://h', 'h:0', 'h:65536', 'a b', '10.5', '010.0.0.5', '10.0.0.256', 'h?x', 'h/login.html'].concat(
    ['ipmi://h/1', 'h/redfish/v1/Systems/..', 'https://root:hunter2@h', 'root:hunter2'],
  ),
)('%j is refused without being quoted', (text) => {
  const message = expect.not.stringContaining('hunter2')
  expect(() => parseBmcAddress(text)).toThrow(expect.objectContaining({ code: 'bad-bmc-address', message }))
})

test('any text is either refused or gives an origin that reads as itself', () => {
  const parts = ['https://', 'redfish+http://', 'h', '1', '.', ':', '::', '[', ']', '/', '%', '\\', '#', 'xn--']
  const texts = fc.array(fc.constantFrom(...parts), { maxLength: 7 }).map((each) => each.join(''))
  const check = (text) => {
    let address
    try {
      address = parseBmcAddress(text)
    } catch (error: any) {
      return error.code === 'bad-bmc-address'
    }
    return (parseBmcAddress(address.origin) as any).origin === address.origin
  }
  fc.assert(fc.property(texts, check), { seed: 4, numRuns: 3000 })
})

test('spellings of one BMC share a key, and other BMCs do not', () => {
  const same = ['bmc', 'BMC.:443', 'http://bmc', 'ipmi://bmc:623', 'idrac-redfish://bmc/redfish/v1/Systems/2']
  expect(new Set(same.map(keyOf)).size).toBe(1)
  expect(keyOf('ipmi://[2001:DB8:0::5]')).toBe(keyOf('2001:db8::5'))
  expect(new Set(['bmc', 'bmc:8443', 'bmc2', 'ipmi://bmc:6230'].map(keyOf)).size).toBe(4)
  expect(bmcKey(machine('n1', {}))).toBeUndefined()
})

test('fingerprints are read as browsers and openssl print them', () => {
  const pin = Array(32).fill('ab').join(':')
  for (const text of ['AB'.repeat(32), `sha256 Fingerprint=${pin.toUpperCase()}\n`, `sha256:${'ab'.repeat(32)}`]) {
    expect(normalizeFingerprint(text)).toBe(pin)
  }
  expect(normalizeFingerprint('ab'.repeat(20))).toBeUndefined()
})
