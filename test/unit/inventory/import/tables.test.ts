import fc from 'fast-check'
import { readFactoryLogins } from '../../../../src/inventory/scan/passwords.ts'
import { BMC_LOGIN, startBmc } from '../../../support/bmc.ts'
import { tempDir } from '../../../support/files.ts'
import { withStore, workbook } from './support.ts'

const { imported } = withStore()
const mac = (id: number) => `52:54:00:00:00:0${id}`
const LOGIN = { defaults: { 'bmc-username': 'root', bmcPassword: 'pw' } }

describe('NetBox', () => {
  const INTERFACES = `Name,Device,Enabled,Type,Management only,LAG,MAC Addresses,Primary MAC,IP Addresses
eno1,web1,True,1000BASE-T (1GE),False,bond0,"${mac(9)},${mac(1)}",${mac(1)},
eno1,web2,False,1000BASE-T (1GE),False,,,${mac(3)},
eno2,web1,True,1000BASE-T (1GE),False,bond0,,${mac(2)},
bond0,web1,True,Link Aggregation Group (LAG),False,,,${mac(1)},"2001:db8::11/64,192.0.2.11/24"
iDRAC,web1,True,1000BASE-T (1GE),False,,,${mac(7)},198.51.100.1/24
eno2,web2,True,1000BASE-T (1GE),False,,,${mac(4)},
eno3,web2,True,1000BASE-T (1GE),False,,,${mac(5)},192.0.2.12/24
lights-out,web2,True,1000BASE-T (1GE),True,,,${mac(8)},198.51.100.2/24
Gi1/0/1,sw1,True,1000BASE-T (1GE),False,,,,
`
  const DEVICES = `Name,Status,Tenant,Site,Role,Type,IP Address,IPv4 Address,OOB IP,Cluster
web2,Active,Ops,Main DC,Server,R650,2001:db8::12/64,192.0.2.12/24,198.51.100.9/24,vmware
sw1,Active,Ops,Main DC,Access Switch,C9300,192.0.2.2/24,192.0.2.2/24,,
,Active,Ops,Main DC,Shelf,1U,,,,
`
  const WEB2 = `web2 ${mac(4)} ${mac(5)} 192.0.2.12 255.255.255.0`

  test("a device's interfaces become one machine, with the management interface for its BMC", async () => {
    expect(await imported(INTERFACES, LOGIN)).toMatchObject({
      nics: [`web1 ${mac(1)} 192.0.2.11 255.255.255.0 ${mac(2)}`, WEB2],
      bmcs: ['198.51.100.1', '198.51.100.2'],
      warnings: 'rack: skipped "sw1", as no NIC of theirs has a MAC',
    })
  })

  test.each([
    `Name,Device,Primary MAC\neno1,web1,${mac(1)}\niDRAC,web1,${mac(2)}`,
    `Device,Name,MAC Address\nweb1,eth0,${mac(1)}`,
    `Hostname,Interface,MAC\nweb1,iLO,${mac(2)}\nweb1,eth0,${mac(1)}`,
    `Name,Device,MAC\nweb1,PowerEdge R650,${mac(1)}`,
  ])('%j is one machine with one NIC', async (text) => {
    expect((await imported(text)).nics).toEqual([`web1 ${mac(1)}`])
  })

  test('two devices of one name are not taken for one', async () => {
    const text = `Name,Device,MAC\neno1,web1,${mac(1)}\neno1,web1,${mac(2)}`
    await expect(imported(text)).rejects.toThrow('rack:3: "web1" has two interfaces "eno1"')
  })

  test('devices add to the machines that their interfaces made, and what is no server is skipped', async () => {
    await imported(INTERFACES, { ...LOGIN, dryRun: false })
    const { nics, bmcs, machines } = await imported(DEVICES)
    expect({ nics, bmcs, labels: machines[0].metadata.labels, kubernetes: machines[0].spec.kubernetes }).toEqual({
      nics: [WEB2],
      bmcs: ['198.51.100.9'],
      labels: { 'metalman.dev/site': 'main-dc' },
    })
  })

  test('a new device gets the MACs that its BMC lists', async () => {
    await using bmc = await startBmc({ description: { macs: [mac(6)] } })
    const defaults = { 'bmc-username': BMC_LOGIN.username, bmcPassword: BMC_LOGIN.password }
    const { nics } = await imported(`Name,IP Address,OOB IP\nweb1,192.0.2.11/24,${bmc.url}`, { defaults })
    expect(nics).toEqual([`web1 ${mac(6)} 192.0.2.11 255.255.255.0`])
  })

  test('a new device with no BMC to ask is refused with what to do', async () => {
    await expect(imported(DEVICES)).rejects.toThrow(/rack:2: machine "web2" is new.*import the interfaces first/)
  })
})

test.each([
  ['bmc_port', '198.51.100.1', '6230', 'ipmi://198.51.100.1:6230'],
  ['bmc_port', '198.51.100.1', '16001', 'ipmi://198.51.100.1:16001'],
  ['bmc_port', '198.51.100.1', '8443', 'https://198.51.100.1:8443'],
  ['bmc_port', '198.51.100.1', '0', '198.51.100.1'],
  ['BMC Port', 'fd00::1', '8000', 'https://[fd00::1]:8000'],
  ['bmc_port', 'redfish://bmc/redfish/v1/Systems/1', '8000', 'redfish://bmc:8000/redfish/v1/Systems/1'],
  ['iLO Port', '198.51.100.1', '12', '198.51.100.1'],
  ['iLO Port', '198.51.100.1', 'Gi1/0/12', '198.51.100.1'],
])('under %s, %s and %s are the BMC %s', async (heading, address, port, url) => {
  const text = `hostname,bmc_ip,${heading},mac\nn1,${address},${port},${mac(1)}`
  expect((await imported(text, LOGIN)).bmcs).toEqual([url])
})

test.each([
  ["Omnia's admin network", `HOSTNAME,ADMIN_MAC,ADMIN_IP,BMC_MAC,IB_IP\nn1,${mac(1)},192.0.2.11,${mac(2)},10.0.0.1`],
  ['an admin address that is another', `name,mac,ip,Admin IP\nn1,${mac(1)},192.0.2.11,10.0.0.1`],
  ['a gap in aligned columns', `name  gateway  mac                ip\nn1             ${mac(1)}  192.0.2.11`],
  ['a Markdown fence', `\`\`\`csv\nname,mac,ip\nn1,${mac(1)},192.0.2.11\n\`\`\`\n`],
  ['a password first that starts like a comment', `bmc_password,name,mac,ip\n#pw,n1,${mac(1)},192.0.2.11`],
  ['a header that is a comment', `# name,ip,mac\nn1,192.0.2.11,${mac(1)}`],
  ['empty columns to the edge of the sheet', `name,mac,ip${','.repeat(16_000)}\nn1,${mac(1)},192.0.2.11`],
  ['empty rows to the end of the sheet', `name,mac,ip\nn1,${mac(1)},192.0.2.11\n${',,\n'.repeat(1e6)}`],
])('a table with %s is read', async (_what, text) => {
  expect((await imported(text, { netmask: '24' })).nics).toEqual([`n1 ${mac(1)} 192.0.2.11 255.255.255.0`])
})

describe('a password that holds the separator', () => {
  test('is refused, and no piece of it is shown, wherever its column is', async () => {
    const columns = { name: 'n1', mac: mac(1), ip: '192.0.2.11/24', bmc: '10.0.0.1', bmc_user: 'root', notes: '' }
    const order = fc.shuffledSubarray([...Object.keys(columns), 'bmc_password'], { minLength: 7 })
    const pieces = fc.array(fc.stringMatching(/^zq[a-zA-Z!$=/]{1,8}$/), { minLength: 2, maxLength: 3 })
    const property = fc.asyncProperty(order, pieces, async (headings, password) => {
      const row = headings.map((heading) => columns[heading] ?? password.join())
      const { message } = await imported(`${headings.join()}\n${row.join()}`).catch((error) => error)
      expect(message).toMatch(/rack:2: it has more cells than the header; put quotes [a-z ]+$/)
    })
    await fc.assert(property, { seed: 5, numRuns: 100 })
  })

  test('is not shown where the row also leaves out its last cells', async () => {
    const text = `name,bmc_password,mac,ip,dns,notes\nn1,head,Tail!7,${mac(1)},192.0.2.11/24`
    await expect(imported(text)).rejects.toThrow(
      /imported:\n.*rack:2: the value under "mac" is not valid \(it is not[^"]+$/,
    )
  })
})

test.each<[string, RegExp]>([
  ['serial,password,notes\nABC1234,head,tail,\n', /:2 has more cells than the header/],
  ['serial,password\nABC1234,1.23457E+11\n', /:2 has a password that a spreadsheet has turned into/],
  ['BMC MAC,password\n5.254E+11,secret\n', /:2 has a number for its BMC's MAC/],
  ['serial,password\nABC1234,#N/A\n', /has no password for any server/],
])('the sheet of passwords %j is refused', async (sheet, message) => {
  await using dir = await tempDir({ sheet })
  await expect(readFactoryLogins(dir.join('sheet'))).rejects.toThrow(message)
})

describe('what cannot be read is refused with its cause:', () => {
  const HEADER = ['name', 'mac', 'ip', 'gateway']
  const ROW = ['n1', mac(1), '192.0.2.11/24']
  const far = (at: string) => ({ at, xml: '><v>1</v></c>' })

  test.each<[string, () => string | Uint8Array, RegExp]>([
    ['a bad name', () => `name,mac,bmc\nn 1,${mac(1)},10.0.0.1`, /rack:2: name: "n 1"/],
    ['a bad netmask', () => `name,mac,ip,mask\nn1,${mac(1)},10.0.0.1,#DIV/0!`, /"#DIV\/0!" is not a netmask/],
    [
      'a failed formula',
      () => workbook({ A: [HEADER, [...ROW, { at: 'D', xml: ' t="e"><v>#REF!</v></c>' }]] }),
      /#REF!/,
    ],
    ['no rows', () => 'name,mac\n', /rack has no machines/],
    ['a value in column XFD', () => workbook({ A: [HEADER, [...ROW, far('XFD')]] }), /cell XFD2, beyond the limit/],
    [
      'a sparse sheet',
      () => workbook({ A: [...Array.from({ length: 10_001 }, () => []), [far('ALL')]] }),
      /10000000 cells/,
    ],
    ['5 million rows', () => `name,mac\n${'a\n'.repeat(5e6)}`, /more than 2000000 lines/],
    ['300,000 rows', () => `name,mac\n${'a,b\n'.repeat(3e5)}`, /more than 250000 rows/],
    ['100,000 columns', () => `name,mac${',a'.repeat(1e5)}\n`, /more than 1000 columns/],
    ['a long cell', () => `name,mac\nn1,a${' '.repeat(1e6)}b`, /rack:2 has a cell of more than 32767/],
    ['a long line for dnsmasq', () => `dhcp-host=${'a,'.repeat(1e5)}`, /rack:1 is longer than 32767/],
  ])('%s', async (_what, content, message) => {
    await expect(imported(content(), LOGIN)).rejects.toThrow(message)
  })

  test('but a far cell with only a format is no fault', async () => {
    const { nics } = await imported(workbook({ A: [HEADER, [...ROW, { at: 'XFD', xml: ' s="0"/>' }]] }))
    expect(nics).toEqual([`n1 ${mac(1)} 192.0.2.11 255.255.255.0`])
  })
})
