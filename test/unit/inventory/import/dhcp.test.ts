// The routers and DNS servers expected here are those that dnsmasq 2.90 and ISC dhcpd 4.4 offer for such files.
import fc from 'fast-check'
import { bootNicsOf } from '../../../../src/api/machine.ts'
import { withStore } from './support.ts'

const { imported, stored } = withStore()
const [MAC, MAC2] = ['52:54:00:00:00:01', '52:54:00:00:00:02']
const WEB1 = `web1 ${MAC} 192.0.2.11 255.255.255.0`

describe('dnsmasq', () => {
  const RANGE = 'dhcp-range=set:lab,192.0.2.100,192.0.2.200,255.255.255.0,12h'
  const HOST = `dhcp-host=${MAC},set:web,web1,192.0.2.11`
  const config = (...lines: string[]) => [RANGE, ...lines, HOST].join('\n')
  const router = (tags: string, last: number | string) => `dhcp-option=${tags}option:router,192.0.2.${last}`

  test.each<[string, string[], number]>([
    ['a tag that the host lacks', [router('tag:vpn,', 2), router('', 1)], 1],
    ['a tag before no tag', [router('tag:lab,', 2), router('', 1)], 2],
    ["the host's tag before its range's", [router('tag:web,', 2), router('tag:lab,', 3)], 2],
    ['the last of equals', [router('', 1), 'dhcp-option-force = 3, 192.0.2.2 # new'], 2],
    ['all tags of a line', [router('', 1), router('tag:web,tag:db,', 2)], 1],
    ['a negated tag', [router('tag:!db,', 2), router('tag:!known,', 3), router('', 1)], 2],
    ['the old spelling of a tag', [router('lab,', 2), router('net:db,', 3), router('', 1)], 2],
    ['tag-if', ['tag-if=set:x,tag:web,tag:!db', router('tag:x,', 2), router('', 1)], 2],
    ['dhcp-mac', ['dhcp-mac=set:x,52:54:*:*:*:1', router('tag:x,', 2), router('', 1)], 2],
    ['its interface', ['interface=a,b', 'dhcp-option=tag:a,3,10.0.0.1', router('tag:b,', 2), router('', 1)], 2],
    ["not a vendor's option 3", [router('', 1), 'dhcp-option=vendor:PXEClient,3,192.0.2.2'], 1],
    [
      'a default among classless routes',
      [router('', 1), 'dhcp-option=121,10.0.0.0/8,192.0.2.3,0.0.0.0/0,192.0.2.2'],
      2,
    ],
  ])('the router is chosen by %s', async (_what, lines, last) => {
    expect((await imported(config(...lines))).nics).toEqual([`${WEB1} 192.0.2.${last}`])
  })

  test('whatever lines for other tags there are, a host gets the same', async () => {
    const others = fc.array(fc.tuple(fc.constantFrom('tag:db,', 'tag:!web,', 'tag:lab,tag:db,'), fc.nat(3)))
    const property = fc.asyncProperty(others, async (added) => {
      const lines = [router('', 1), 'dhcp-option=tag:web,6,192.0.2.53']
      for (const [tags, at] of added) lines.splice(at, 0, router(tags, 2), `dhcp-option=${tags}6,192.0.2.3`)
      expect((await imported(config(...lines))).nics).toEqual([`${WEB1} 192.0.2.1 192.0.2.53`])
    })
    await fc.assert(property, { seed: 4, numRuns: 30 })
  })

  test.each<[string[], string]>([
    [[], ' 192.0.2.5 192.0.2.5'],
    [['port=0'], ' 192.0.2.5'],
    [['port=5353'], ' 192.0.2.5'],
    [['dhcp-option=3', 'dhcp-option=6,9.9.9.9,0.0.0.0'], ' 9.9.9.9,192.0.2.5'],
  ])('it is itself the router and DNS server, at its address nearest the host, with %j', async (lines, expected) => {
    const { nics } = await imported(config('listen-address=127.0.0.1,10.0.0.5,192.0.2.5', ...lines))
    expect(nics).toEqual([WEB1 + expected])
  })

  test('where its own address is not in the file, a warning names the flags', async () => {
    expect(await imported(config())).toMatchObject({
      nics: [WEB1],
      warnings: expect.stringMatching(/as the router.*give --gateway\n.*as the DNS server.*give --dns$/),
    })
  })

  test('flags come before its own address, and importing again without them keeps theirs', async () => {
    const text = config('listen-address=192.0.2.5')
    await imported(text, { dryRun: false, defaults: { gateway: ['192.0.2.1'], dns: ['9.9.9.9'] } })
    expect(await imported(text)).toMatchObject({ nics: [`${WEB1} 192.0.2.1 9.9.9.9`], warnings: '' })
  })

  test('a line for a tag that only a request can set gets a warning', async () => {
    const { warnings } = await imported(config('dhcp-userclass=set:vpn,x', router('tag:vpn,', 2)))
    expect(warnings).toMatch(/^rack:3: not applied.*"vpn"/)
  })

  test('ranges without a netmask are told apart by --netmask', async () => {
    const ranges = ['dhcp-range=set:a,192.0.2.2,192.0.2.9', 'dhcp-range=set:b,192.0.3.2,192.0.3.9']
    const text = [...ranges, 'dhcp-option=tag:a,6,1.1.1.1', 'dhcp-option=tag:b,6,9.9.9.9', HOST].join('\n')
    expect((await imported(text, { netmask: '24' })).nics).toEqual([`${WEB1} 1.1.1.1`])
  })

  test('each of the MACs that share an address is given it', async () => {
    const text = [RANGE, router('', 1), 'dhcp-option=6,9.9.9.9', `dhcp-host=${MAC},${MAC2},192.0.2.11,web1`].join('\n')
    await imported(text, { dryRun: false })
    const machine = await stored('web1')
    expect(bootNicsOf(machine).map(({ mac, ipv4 }) => `${mac} ${ipv4}`)).toEqual(
      [MAC, MAC2].map((mac) => `${mac} 192.0.2.11`),
    )
    expect(machine.effectiveSpec.os.network.bonds.bond0).toMatchObject({
      addresses: ['192.0.2.11/24'],
      routes: [{ via: '192.0.2.1' }],
      nameservers: { addresses: ['9.9.9.9'] },
      parameters: { mode: 'active-backup' },
    })
    expect((await imported(text)).outcomes).toEqual(['unchanged'])
  })

  test('MACs share an address with no router or DNS server too, and --network-config replaces the bond', async () => {
    const text = `${MAC},${MAC2},192.0.2.11,web1`
    await imported(text, { netmask: '24', dryRun: false })
    const network = { ethernets: { eno1: { match: { macaddress: MAC }, dhcp4: 'true' } } }
    const { machines, warnings } = await imported(text, { defaults: { network } })
    expect([machines[0].spec.os.network, warnings]).toEqual([
      network,
      expect.stringContaining('only the first gets it'),
    ])
  })

  test('one name in two subnets is one machine, and twice in one subnet is refused', async () => {
    const text = config('dhcp-range=10.0.0.0,static,255.0.0.0', `dhcp-host=${MAC2},web1,10.0.0.11`)
    expect((await imported(text)).nics).toEqual([`web1 ${MAC2} 10.0.0.11 255.0.0.0 ${MAC} 192.0.2.11 255.255.255.0`])
    await expect(imported(config(`dhcp-host=${MAC2},web1,192.0.2.12`))).rejects.toThrow('is also at')
  })

  test('rules and ignored hosts are skipped', async () => {
    const lines = ['dhcp-host=52:54:*:*:*:*,set:vm', `dhcp-host=${MAC2},set:old,db1`, 'dhcp-ignore=tag:old']
    expect((await imported(config(...lines, 'dhcp-ignore=tag:!known'))).nics).toEqual([WEB1])
  })

  test.each([
    `${MAC},web1,192.0.2.11\n`,
    `# MAC,name,IP\n\n${MAC},set:x,192.0.2.11,web1,12h # top\n`,
    `${RANGE}\ndhcp-hostsfile=/etc/hosts.d\nlog-dhcp\nweb1,id:*,${MAC},192.0.2.11`,
  ])('the hosts file %j is read', async (text) => {
    expect((await imported(text, { netmask: '24' })).nics).toEqual([WEB1])
  })

  test('so is /etc/ethers', async () => {
    expect((await imported(`${MAC}\tweb1\n`)).nics).toEqual([`web1 ${MAC}`])
  })

  test('a configuration whose hosts are elsewhere says how to bring them', async () => {
    const refused = imported(`${RANGE}\ndhcp-hostsfile=/etc/hosts.d`)
    await expect(refused).rejects.toMatchObject({ hint: expect.stringContaining('cat FILE...') })
  })
})

describe('ISC dhcpd', () => {
  const host = (more = '') => `host web1 { hardware ethernet ${MAC}; fixed-address 192.0.2.11; ${more} }\n`
  const subnet = (more = 'option routers 192.0.2.1;') => `subnet 192.0.2.0 netmask 255.255.255.0 {\n${more}\n}\n`

  test.each([
    'option x code 97 = { unsigned integer 8, string };',
    'option space a; option a.b code 1 = array of {\n ip-address, integer 8 };',
    'key "k" { algorithm hmac-md5; secret "a;}#"; };',
    'switch (option arch) { case 00:07: filename "a"; break; default: }',
    'on commit { set ip = binary-to-ascii(10, 8, ".", leased-address); }',
  ])('%j changes no host', async (statement) => {
    expect((await imported(`${statement}\n${subnet()}${host()}`)).nics).toEqual([`${WEB1} 192.0.2.1`])
  })

  test.each<[string, string, number]>([
    ["the host's group", `${subnet()} group { option routers 192.0.2.2; ${host()} }`, 2],
    ['the subnet, inside a group around both', `group { option routers 192.0.2.2; ${subnet()} ${host()} }`, 1],
    ['a group that the host names', `${subnet()} group "g" { option routers 192.0.2.2; } ${host('group "g";')}`, 2],
    ['the shared network', `shared-network s { supersede routers 192.0.2.2; ${subnet('')} } ${host()}`, 2],
    ['the subnet and not its pool', subnet('option routers 192.0.2.1; pool { option routers 192.0.2.2; }') + host(), 1],
    ['the subnet of its one address in use', subnet() + host('FIXED-ADDRESS 10.0.0.1, 192.0.2.11;'), 1],
  ])('the router is that of %s', async (_what, text, last) => {
    expect((await imported(text)).nics).toEqual([`${WEB1} 192.0.2.${last}`])
  })

  test('a router given by name is refused once, at its line, unless --gateway stands in', async () => {
    const second = `host db1 { hardware ethernet ${MAC2}; fixed-address 192.0.2.12; }`
    const text = subnet('option routers gw.lab.example;') + host() + second
    await expect(imported(text)).rejects.toThrow(/imported:\n.*rack:2: the router "gw.lab.example" .* --gateway$/)
    expect((await imported(text, { defaults: { gateway: ['192.0.2.1'] } })).nics[0]).toBe(`${WEB1} 192.0.2.1`)
  })

  test.each<[string, RegExp]>([
    ['option routers 10.0.0.1;', /router 10.0.0.1 is outside the subnet/],
    ['if exists user-class { option routers 192.0.2.2; }', /rack:2: not applied/],
  ])('%j is left out with a warning', async (statement, warning) => {
    const expected = { nics: [WEB1], warnings: expect.stringMatching(warning) }
    expect(await imported(subnet(statement) + host())).toMatchObject(expected)
  })

  test.each<[string, RegExp]>([
    [`authoritative\n${host()}`, /rack:2: a ";" is missing before this block/],
    [`${host()}filename "a;`, /rack:2: a quote is never closed/],
  ])('damage is refused (%#)', async (text, message) => {
    await expect(imported(text)).rejects.toThrow(message)
  })
})
