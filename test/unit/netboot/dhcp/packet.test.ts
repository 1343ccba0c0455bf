import fc from 'fast-check'
import { decodePacket, encodePacket } from '../../../../src/netboot/dhcp/packet.ts'
import { DISCOVER, hex, request } from './rack.ts'

const decode = (bytes: Buffer): any => decodePacket(bytes)
const withOptions = (text: string) => request(undefined, { tail: hex(text) })

test('pads are skipped, and whatever follows the end option is ignored', () => {
  const { options } = decode(withOptions('00 00 35 01 01 00 0c 02 6e31 ff 0c 09'))
  expect([...options]).toEqual([
    [53, hex('01')],
    [12, hex('6e31')],
  ])
})

test('a short request without an end option is read', () => {
  expect(decode(withOptions('35 01 01')).options.get(53)).toEqual(hex('01'))
})

test('a split option is joined in the order options, file, sname', () => {
  const bytes = withOptions('34 01 03 3c 02 5058 35 01 01 3c 01 45 ff')
  bytes.set(hex('3c 03 436c69 ff'), 108)
  bytes.set(hex('3c 03 656e74 ff'), 44)
  expect(String(decode(bytes).options.get(60))).toBe('PXEClient')
  expect(decode(bytes).file).toBe('')
})

test('only the fields that the overload option names hold options', () => {
  const bytes = withOptions('34 01 02 ff')
  bytes.write('ipxe.efi', 108)
  bytes.set(hex('35 01 03 ff'), 44)
  expect(decode(bytes)).toMatchObject({ file: 'ipxe.efi', options: new Map([[53, hex('03')]]) })
})

test.each([
  ['a cut header', request(DISCOVER).subarray(0, 239), '239 bytes are too few for a DHCP header'],
  ['a wrong cookie', request(DISCOVER).fill(0, 236, 237), 'the DHCP magic cookie is missing'],
  ['InfiniBand', request(DISCOVER).fill(32, 1, 2), 'hardware type 32 with 6-byte addresses is not Ethernet'],
  ['an option without a length', withOptions('35 01 01 3c'), 'option 60 has no length'],
  ['an option past the end', withOptions('3c 09 5058'), 'option 60 claims 9 bytes, but 2 remain'],
  ['an empty message type', withOptions('35 00 ff'), 'option 53 has 0 bytes instead of 1'],
  ['a short address', withOptions('32 03 c00002 ff'), 'option 50 has 3 bytes instead of 4'],
  ['an option past its field', withOptions('34 01 02 ff').fill(99, 44, 46), 'option 99 claims 99 bytes, but 62 remain'],
])('%s is named as the problem', (_, bytes, problem) => {
  expect(decode(bytes).problem).toBe(problem)
})

test('any packet survives encoding and decoding, with options of any length', () => {
  const code = fc.integer({ min: 1, max: 254 }).filter((value) => ![50, 52, 53, 54].includes(value))
  const value = fc.uint8Array({ maxLength: 600, size: 'max' }).map((bytes) => Buffer.from(bytes))
  const packet = fc.record({
    op: fc.constantFrom(1, 2),
    xid: fc.nat(2 ** 32 - 1),
    flags: fc.nat(0xffff),
    ciaddr: fc.ipV4(),
    yiaddr: fc.ipV4(),
    siaddr: fc.ipV4(),
    giaddr: fc.ipV4(),
    mac: fc.stringMatching(/^([0-9a-f]{2}:){5}[0-9a-f]{2}$/),
    file: fc.string({ maxLength: 127, size: 'max' }),
    options: fc.array(fc.tuple(code, value), { maxLength: 3 }).map((entries) => new Map(entries)),
  })
  fc.assert(
    fc.property(packet, (original) => void expect(decode(encodePacket(original))).toEqual(original)),
    { seed: 67 },
  )
})
