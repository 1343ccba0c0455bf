import { jest } from '@jest/globals'
import { ACK, DISCOVER, GUEST, hex, ip, LOCAL, OFFER, pxe, rack, RELAY, REQUEST, SERVER } from './rack.ts'

const SCRIPT = 'http://192.0.2.1:8880/boot.ipxe'
const fileFor = (options: object) => rack().ask(DISCOVER, { options }).file

describe('the loader', () => {
  test.each([
    [0, 'bios.loader'],
    [6, 'uefi-ia32.loader'],
    [7, 'uefi-amd64.loader'],
    [9, 'uefi-amd64.loader'],
    [11, 'uefi-arm64.loader'],
    [15, 'http://192.0.2.1:8880/uefi-ia32.loader'],
    [16, 'http://192.0.2.1:8880/uefi-amd64.loader'],
    [19, 'http://192.0.2.1:8880/uefi-arm64.loader'],
  ])('for architecture %d is %s', (architecture, file) => expect(fileFor(pxe(architecture))).toBe(file))

  test('is for the first architecture in a list that we know', () => {
    expect(fileFor({ 60: 'PXEClient', 93: hex('0002 000b 0007') })).toBe('uefi-arm64.loader')
  })

  test('follows the vendor class without option 93, and is for BIOS when that says nothing either', () => {
    expect(fileFor({ 60: 'PXEClient:Arch:00007:UNDI:003016' })).toBe('uefi-amd64.loader')
    expect(fileFor({ 60: 'PXEClient' })).toBe('bios.loader')
  })

  test('is withheld from an unknown architecture, which is logged', () => {
    const { ask, events } = rack()
    expect(ask(DISCOVER, { options: pxe(27) })).toMatchObject({ yiaddr: LOCAL.ipv4, file: '' })
    expect(events.at(-1)).toMatchObject({ type: 'unknown-architecture', message: expect.stringContaining('27') })
  })

  test('is named in the header, without options 60 and 67', () => {
    const offer = rack({ offer: { kind: 'boot', file: 'x'.repeat(127) } }).ask(DISCOVER, { options: pxe(7) })
    expect(offer).toMatchObject({ file: 'x'.repeat(127), siaddr: SERVER })
    expect([offer.options.has(60), offer.options.has(67)]).toEqual([false, false])
  })

  test('moves to option 67, closed by a NUL, when the header cannot hold its name', () => {
    const offer = rack({ offer: { kind: 'boot', file: 'x'.repeat(128) } }).ask(DISCOVER, { options: pxe(16) })
    expect([offer.file, String(offer.options.get(67))]).toEqual(['', `${'x'.repeat(128)}\0`])
  })

  test('is never cut short', () => {
    const { ask, events } = rack({ offer: { kind: 'boot', file: 'x'.repeat(255) } })
    const offer = ask(DISCOVER, { options: pxe(16) })
    expect([offer.file, offer.options.has(67), events.at(-1).type]).toEqual(['', false, 'boot-file-too-long'])
  })

  test('of HTTP boot comes with HTTPClient and a URL in the offer, the ACK and a proxy offer', () => {
    const options = { 60: 'HTTPClient:Arch:00016:UNDI:003001', 93: [0, 16], 50: ip(LOCAL.ipv4) }
    const { ask } = rack()
    const replies = [ask(DISCOVER, { options }), ask(REQUEST, { options }), ask(DISCOVER, { ...GUEST, options })]
    for (const { file, options } of replies) {
      expect([file, String(options.get(60))]).toEqual(['http://192.0.2.1:8880/uefi-amd64.loader', 'HTTPClient'])
    }
  })

  test('is left out when there is nothing to netboot, but the address is still given', () => {
    const { ask, silence, events } = rack({ offer: { kind: 'none', type: 'installed', reason: 'boots its disk' } })
    expect(ask(DISCOVER, { options: pxe(7) })).toMatchObject({ yiaddr: LOCAL.ipv4, file: '', siaddr: '0.0.0.0' })
    expect(events.map(({ type }) => type)).toEqual(['offer', 'installed'])
    expect(silence(DISCOVER, { ...GUEST, options: pxe(7) }).type).toBe('installed')
  })

  test('keeps firmware waiting while it is not ready, but not an operating system', () => {
    const { ask, silence } = rack({ offer: { kind: 'wait', type: 'image-pending', reason: 'still pulling' } })
    expect(silence(DISCOVER, { options: pxe(7) })).toMatchObject({ type: 'image-pending', message: 'still pulling' })
    expect(ask(DISCOVER).type).toBe(OFFER)
  })
})

test('a UUID is sent back untouched, in either byte order, and identifies nobody', () => {
  const { ask, silence } = rack()
  const uuids = ['33221100554477668899aabbccddeeff', '00112233445566778899aabbccddeeff', '0'.repeat(32), 'f'.repeat(32)]
  for (const uuid of uuids) {
    const options = { ...pxe(7), 97: hex(`00${uuid}`) }
    expect(ask(DISCOVER, { options }).options.get(97)).toEqual(options[97])
    expect(silence(DISCOVER, { mac: '52:54:00:ff:ff:ff', options }).type).toBe('unknown-mac')
  }
  expect(ask(DISCOVER, { options: pxe(7) }).options.has(97)).toBe(false)
})

describe('iPXE', () => {
  const [http, bzImage, efi] = ['130101', '180101', '240101']
  const limited = { ...pxe(0), 77: 'iPXE', 175: hex(http) }

  test.each([
    ['a bare user class', { ...pxe(0), 77: 'iPXE' }, SCRIPT],
    ['an RFC 3004 user class', { ...pxe(0), 77: '\x04iPXE' }, SCRIPT],
    ['the features under another name', { ...pxe(0), 77: 'FlexBoot', 175: hex(http + bzImage) }, SCRIPT],
    ['HTTP and EFI on arm64', { ...pxe(11), 77: 'iPXE', 175: hex(http + efi) }, SCRIPT],
    ['no bzImage', limited, 'bios.loader'],
    ['no HTTP', { ...pxe(7), 77: 'iPXE', 175: hex(efi) }, 'uefi-amd64.loader'],
    ['the name gPXE', { ...pxe(0), 77: 'gPXE', 175: hex(http + bzImage) }, 'bios.loader'],
  ])('with %s', (_, options, file) => expect(fileFor(options)).toBe(file))

  test('a loader that is itself too limited is not chainloaded for ever, and is tried again a minute later', () => {
    const { ask, events } = rack()
    const files = [1, 2, 3, 4, 4, 5, 6].map((xid) => ask(DISCOVER, { xid, options: limited }).file)
    expect(files).toEqual([...Array(5).fill('bios.loader'), '', ''])
    expect(events.at(-1)).toMatchObject({ type: 'ipxe-loop', level: 'warn' })
    const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 60_000)
    const later = ask(DISCOVER, { xid: 7, options: limited })
    clock.mockRestore()
    expect(later.file).toBe('bios.loader')
  })

  test('a limited ROM that reaches a full iPXE can reboot any number of times', () => {
    const { ask } = rack()
    for (let xid = 1; xid < 10; xid++) {
      expect(ask(DISCOVER, { xid, options: limited }).file).toBe('bios.loader')
      expect(ask(DISCOVER, { xid, options: { ...limited, 175: hex(http + bzImage) } }).file).toBe(SCRIPT)
    }
  })
})

describe.each([
  ['in proxy mode', 'proxy', LOCAL.mac],
  ['for a NIC without an address of ours', 'authoritative', GUEST.mac],
])('%s', (_, mode, mac) => {
  test('BIOS is offered no address, and told to skip discovery', () => {
    const offer = rack({ mode }).ask(DISCOVER, { mac, options: pxe(0) })
    expect(offer).toMatchObject({ yiaddr: '0.0.0.0', siaddr: SERVER, file: 'bios.loader', to: '255.255.255.255:68' })
    const options = { 43: hex('06 01 08 ff'), 53: hex('02'), 54: ip(SERVER), 60: Buffer.from('PXEClient') }
    expect(Object.fromEntries(offer.options)).toEqual(options)
  })

  test('UEFI is offered no option 43, and its request to port 4011 is acknowledged at its source', () => {
    const { ask, askProxyPort, learned } = rack({ mode })
    const options = { ...pxe(7), 97: Buffer.alloc(17) }
    expect([...ask(DISCOVER, { mac, options }).options.keys()]).toEqual([53, 54, 97, 60])
    const ack = askProxyPort('192.0.2.150', { mac, ciaddr: '192.0.2.150', options }, 4321)
    expect(ack).toMatchObject({ type: ACK, siaddr: SERVER, file: 'uefi-amd64.loader', to: '192.0.2.150:4321' })
    expect([...ack.options.keys()]).toEqual([53, 54, 97, 60])
    expect(learned).toEqual(['192.0.2.150'])
  })

  test('an operating system is not answered, but its address is learned', () => {
    const { silence, learned } = rack({ mode })
    expect(silence(DISCOVER, { mac, options: { 50: ip('192.0.2.149') } }).type).toBe('not-netboot')
    silence(REQUEST, { mac, options: { 50: ip('192.0.2.150'), 54: ip('192.0.2.2') } })
    silence(REQUEST, { mac, giaddr: RELAY, options: { 50: ip('198.51.100.150') } })
    silence(REQUEST, { mac, ciaddr: '192.0.2.151' })
    silence(REQUEST, { mac, options: { 50: ip('255.255.255.255') } })
    expect(learned).toEqual(['192.0.2.150', '198.51.100.150', '192.0.2.151'])
  })

  test('firmware that ignores four offers is reported with both causes, unless it asked for an address', () => {
    const { ask, events } = rack({ mode })
    const discoverTwice = () => [1, 2].forEach(() => ask(DISCOVER, { mac, options: pxe(7) }))
    const warnings = () => events.filter(({ type }) => type === 'proxy-ignored').map(({ message }) => message)
    discoverTwice()
    ask(REQUEST, { mac, options: { 50: ip('192.0.2.150') } })
    discoverTwice()
    expect(warnings()).toEqual([])
    discoverTwice()
    expect(warnings()).toEqual([expect.stringMatching(/no DHCP server gives it an address.*accepts no proxy/)])
  })

  test('an unknown MAC gets silence on port 4011', () => {
    const { askProxyPort, learned, events } = rack({ mode })
    expect(askProxyPort('192.0.2.150', { mac: '52:54:00:ff:ff:ff', options: pxe(7) })).toBeUndefined()
    expect([learned, events[0].type]).toEqual([[], 'unknown-mac'])
  })
})
