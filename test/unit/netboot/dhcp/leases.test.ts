import fc from 'fast-check'
import {
  ACK,
  DECLINE,
  DISCOVER,
  hex,
  INFORM,
  ip,
  LOCAL,
  NAK,
  OFFER,
  pxe,
  rack,
  RELAY,
  RELEASE,
  GUEST,
  REMOTE,
  request,
  REQUEST,
  SECOND_NIC,
  SERVER,
} from './rack.ts'

describe('client states', () => {
  test('DISCOVER is offered the reserved address and its settings, whatever it asked for', () => {
    const { ask, events } = rack()
    const offer = ask(DISCOVER, { options: { 50: ip('192.0.2.99') } })
    expect(offer).toMatchObject({ type: OFFER, yiaddr: LOCAL.ipv4, file: '', to: '255.255.255.255:68' })
    expect(offer.bytes.subarray(0, 8)).toEqual(hex('02 01 06 00 1234abcd'))
    expect(offer.bytes.subarray(28, 34)).toEqual(hex('525400000001'))
    expect(Object.fromEntries(offer.options)).toEqual({
      1: ip('255.255.255.0'),
      3: ip(SERVER),
      6: ip('192.0.2.53'),
      12: Buffer.from('n1'),
      51: hex('00015180'),
      53: hex('02'),
      54: ip(SERVER),
    })
    expect(events).toMatchObject([{ type: 'offer', level: 'info', machine: 'n1', mac: LOCAL.mac, address: LOCAL.ipv4 }])
  })

  test.each([
    ['SELECTING', { options: { 50: ip(LOCAL.ipv4), 54: ip(SERVER) } }, '255.255.255.255:68'],
    ['INIT-REBOOT', { options: { 50: ip(LOCAL.ipv4) } }, '255.255.255.255:68'],
    ['RENEWING or REBINDING', { ciaddr: LOCAL.ipv4 }, '192.0.2.10:68'],
    ['REBINDING through a relay', { mac: REMOTE.mac, ciaddr: REMOTE.ipv4, giaddr: RELAY }, '198.51.100.1:67'],
    ['RENEWING from behind a relay', { mac: REMOTE.mac, ciaddr: REMOTE.ipv4 }, '198.51.100.20:68'],
  ])('%s is acknowledged', (_, fields: any, to) => {
    const { ipv4 } = fields.mac ? REMOTE : LOCAL
    expect(rack().ask(REQUEST, fields)).toMatchObject({ type: ACK, yiaddr: ipv4, to })
  })

  test.each([
    ['SELECTING an old address', { options: { 50: ip('192.0.2.99'), 54: ip(SERVER) } }, '255.255.255.255:68'],
    ['INIT-REBOOT with an old address', { options: { 50: ip('10.0.0.9') } }, '255.255.255.255:68'],
    ['INIT-REBOOT on the wrong network', { giaddr: RELAY, options: { 50: ip(LOCAL.ipv4) } }, '198.51.100.1:67'],
    ['RENEWING an old address', { ciaddr: '192.0.2.99' }, '255.255.255.255:68'],
    ['RENEWING an old address from afar', { mac: REMOTE.mac, ciaddr: '198.51.100.9' }, '198.51.100.9:68'],
  ])('%s is refused', (_, fields: any, to) => {
    const nak = rack().ask(REQUEST, fields)
    const flags = fields.giaddr ? 0x8000 : 0
    expect(nak).toMatchObject({ type: NAK, yiaddr: '0.0.0.0', ciaddr: '0.0.0.0', to, flags })
    expect([...nak.options.keys()]).toEqual([53, 54, 56])
  })

  test('a client that chose another server is left alone, and that server is named', () => {
    const event = rack().silence(REQUEST, { options: { 50: ip('192.0.2.99'), 54: ip('192.0.2.2') } })
    expect(event).toMatchObject({ type: 'other-server', level: 'warn', message: expect.stringContaining('192.0.2.2') })
  })

  test('DECLINE is a warning, and after it or RELEASE the address is still reserved', () => {
    const { silence, ask } = rack()
    expect(silence(DECLINE, { options: { 50: ip(LOCAL.ipv4) } })).toMatchObject({ type: 'decline', level: 'warn' })
    expect(silence(RELEASE, { ciaddr: LOCAL.ipv4 }).type).toBe('release')
    expect(silence(DECLINE, { options: { 54: ip('192.0.2.2') } }).type).toBe('other-server')
    expect(ask(DISCOVER).yiaddr).toBe(LOCAL.ipv4)
  })

  test('INFORM gets settings without an address or a lease time', () => {
    const ack = rack().ask(INFORM, { ciaddr: '192.0.2.77' })
    expect(ack).toMatchObject({ type: ACK, yiaddr: '0.0.0.0', ciaddr: '192.0.2.77', to: '192.0.2.77:68' })
    expect([...ack.options.keys()]).toEqual([53, 54, 1, 3, 6, 12])
  })

  test('every client id of one NIC gets the same address, and is sent back as it came', () => {
    for (const id of [undefined, hex('01 525400000001'), hex('ff 00000001 0002 0000ab11 aabbccdd')]) {
      const offer = rack().ask(DISCOVER, { options: id ? { 61: id } : {} })
      expect([offer.yiaddr, offer.options.get(61)]).toEqual([LOCAL.ipv4, id])
    }
  })

  test('each NIC of a machine gets its own address', () => {
    expect(rack().ask(DISCOVER, { mac: SECOND_NIC.mac }).yiaddr).toBe(SECOND_NIC.ipv4)
  })
})

test.each([
  ['an unknown MAC', DISCOVER, { mac: '52:54:00:ff:ff:ff', options: pxe(7) }, 'unknown-mac'],
  ['a remote machine on our link', DISCOVER, { mac: REMOTE.mac }, 'wrong-subnet'],
  ['a local machine behind a relay', DISCOVER, { giaddr: RELAY }, 'wrong-subnet'],
  ["a moved machine's foreign lease", REQUEST, { giaddr: RELAY, options: { 50: ip('198.51.100.9') } }, 'wrong-subnet'],
  ['an INFORM from another subnet', INFORM, { ciaddr: '10.0.0.9' }, 'wrong-subnet'],
  ['a REQUEST for nothing', REQUEST, {}, 'malformed'],
  ['an INFORM from nowhere', INFORM, {}, 'malformed'],
  ['a broadcast relay address', DISCOVER, { giaddr: '255.255.255.255' }, 'malformed'],
  ['a cut option', DISCOVER, { tail: hex('35 05 01') }, 'malformed'],
  ['plain BOOTP', undefined, {}, 'unsupported'],
  ['an OFFER', OFFER, {}, 'unsupported'],
])('%s gets silence with a reason', (_, type, fields, reason) => {
  expect(rack().silence(type, fields).type).toBe(reason)
})

describe('relays', () => {
  const relayed = { mac: REMOTE.mac, giaddr: RELAY }

  test.each([
    ['an offer', 'authoritative', DISCOVER, {}],
    ['an ACK', 'authoritative', REQUEST, { 50: ip(REMOTE.ipv4) }],
    ['a NAK', 'authoritative', REQUEST, { 50: ip('198.51.100.9') }],
    ['a proxy offer', 'proxy', DISCOVER, {}],
  ])('%s goes to port 67 of the relay and ends with its option 82', (_, mode, type, options) => {
    const agent = hex('01 04 65746831')
    const reply = rack({ mode }).ask(type, { ...relayed, options: { ...pxe(0), ...options, 82: agent } })
    expect(reply).toMatchObject({ to: '198.51.100.1:67', giaddr: RELAY })
    expect([...reply.options].at(-1)).toEqual([82, agent])
  })

  test('link selection names the subnet, and the relay may stand in as the server', () => {
    const options = { 82: [5, 4, ...ip('198.51.100.0'), 11, 4, ...ip(RELAY)], ...pxe(7) }
    const offer = rack().ask(DISCOVER, { ...relayed, giaddr: '10.0.0.1', options })
    expect(offer).toMatchObject({ yiaddr: REMOTE.ipv4, siaddr: SERVER, to: '10.0.0.1:67' })
    expect(offer.options.get(54)).toEqual(ip(RELAY))
  })

  test('without an interface, relays and renewals are served and broadcasts are not', () => {
    const { ask, silence } = rack({ relayOnly: true })
    expect(ask(DISCOVER, relayed).type).toBe(OFFER)
    expect(ask(REQUEST, { mac: REMOTE.mac, ciaddr: REMOTE.ipv4 }).type).toBe(ACK)
    expect(silence(DISCOVER)).toMatchObject({ type: 'not-relayed', message: expect.stringMatching(/--dhcp-interface/) })
  })
})

describe('sizes', () => {
  const dns = Array.from({ length: 60 }, (_, index) => `10.0.0.${index + 1}`)
  const large = { name: 'n'.repeat(63), leases: [{ ...LOCAL, dns }] }

  test('a small reply is padded to 300 bytes', () => {
    expect(rack().ask(DISCOVER).bytes).toHaveLength(300)
    expect(rack().ask(REQUEST, { ciaddr: '192.0.2.9' }).bytes.length).toBeGreaterThanOrEqual(300)
  })

  test('a reply fits a 576-byte datagram by shedding the host name and the last name servers', () => {
    const offer = rack(large).ask(DISCOVER, { options: { 61: Buffer.alloc(100, 1) } })
    expect(offer.bytes.length).toBeLessThanOrEqual(548)
    expect(offer.options.has(12)).toBe(false)
    expect(offer.options.get(6)!.subarray(0, 4)).toEqual(ip('10.0.0.1'))
  })

  test('a client that accepts more gets everything', () => {
    const { options } = rack(large).ask(DISCOVER, { options: { 57: hex('05c0') } })
    expect([options.get(12)!.length, options.get(6)!.length]).toEqual([63, 240])
  })

  test('a reply that cannot fit is not sent', () => {
    const { silence } = rack({ offer: { kind: 'boot', file: 'x'.repeat(250) } })
    expect(silence(DISCOVER, { options: { ...pxe(7), 61: Buffer.alloc(99) } }).type).toBe('reply-too-large')
  })
})

test('whatever arrives is reported, and any answer is a well-formed reply', () => {
  const code = fc.constantFrom(50, 52, 54, 57, 60, 61, 77, 82, 93, 97, 175).map(String)
  const fields = fc.record({
    mac: fc.constantFrom(LOCAL.mac, REMOTE.mac, GUEST.mac),
    ciaddr: fc.constantFrom('0.0.0.0', LOCAL.ipv4),
    giaddr: fc.constantFrom('0.0.0.0', RELAY),
    options: fc.dictionary(code, fc.uint8Array({ maxLength: 20 }), { maxKeys: 4 }),
  })
  const damage = fc.array(fc.tuple(fc.nat(299), fc.nat(255)), { maxLength: 4 })
  let answered = 0
  fc.assert(
    fc.property(fc.nat(8), fields, damage, fc.constantFrom('dhcp', 'proxy'), (type, given, changes, listener) => {
      const { send, events } = rack()
      const bytes = request(type, given)
      for (const [at, byte] of changes) bytes[at] = byte
      const reply = send(bytes, { listener })
      expect(events.length).toBeGreaterThan(0)
      if (!reply) return
      answered++
      expect([OFFER, ACK, NAK]).toContain(reply.type)
    }),
    { seed: 67, numRuns: 1500 },
  )
  expect(answered).toBeGreaterThan(50)
})
