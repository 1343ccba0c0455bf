import fc from 'fast-check'
import { parseDiskRule } from '../../../src/api/disk-rule.ts'
import { describeError } from '../../../src/common/errors.ts'
import { chooseDisk } from '../../../src/install/disk-rule.ts'

const SSD = {
  name: 'sda',
  bytes: 480_103_981_056,
  model: 'INTEL SSDSC2KB48',
  vendor: 'ATA',
  serial: 'PHYF001',
  wwn: 'naa.55cd2e414f8a1b2c',
  rotational: false,
  transport: 'sata',
  path: 'pci-0000:00:17.0-ata-1',
}
const HDD = { name: 'sdb', bytes: 4_000_787_030_016, model: 'ST4000NM0035', serial: 'ZC11', rotational: true }
const NVME = {
  name: 'nvme0n1',
  bytes: 1_024_209_543_168,
  model: 'Samsung SSD 970 EVO',
  serial: 'S4EW',
  vendor: 'Samsung',
  wwn: 'eui.00000000000000000025385b71b07e2f',
  rotational: false,
  transport: 'nvme',
}
const STICK = { name: 'sdc', bytes: 32e9, model: 'Cruzer', serial: '4C53', transport: 'usb', removable: true }
const ALL = [SSD, HDD, NVME, STICK]

function outcome(disks, rule?, minimumBytes = 1e9) {
  try {
    return chooseDisk(disks, rule, minimumBytes).name
  } catch (error) {
    return error.code
  }
}

function refusal(action) {
  try {
    action()
  } catch (error) {
    return error
  }
  throw new Error('it was accepted')
}

test.each([
  ['serial=phyf001', 'sda'],
  ['serial=PHYF', 'no-disk-matched'],
  ['wwn=0x55CD2E414F8A1B2C', 'sda'],
  ['wwn=55:cd:2e:41:4f:8a:1b:2c', 'sda'],
  ['wwn=eui.0025385b71b07e2f', 'nvme0n1'],
  ['model=samsung*evo', 'nvme0n1'],
  ['model="INTEL_SSDSC2KB48"', 'sda'],
  ['model=Samsung', 'no-disk-matched'],
  ['model=*EVO*EVO', 'no-disk-matched'],
  ['model=*SSD*', 'several-disks-matched'],
  ['vendor=ata', 'sda'],
  ['size=480GB', 'sda'],
  ['size=447GiB', 'sda'],
  ['size=1TB', 'nvme0n1'],
  ['size=1.00TB', 'no-disk-matched'],
  ['size=3.6TiB', 'sdb'],
  ['size=500GB', 'no-disk-matched'],
  ['size=480103981056B', 'sda'],
  ['size=480103981057B', 'no-disk-matched'],
  ['size<=480GB', 'no-disk-matched'],
  ['size<=480103981056B', 'sda'],
  ['size<480103981056B', 'no-disk-matched'],
  ['size>4000787030016B', 'no-disk-matched'],
  ['size>=4000787030016B', 'sdb'],
  [' Size > 500 gb , size<2TB', 'nvme0n1'],
  ['rotational=yes', 'sdb'],
  ['rotational=false', 'several-disks-matched'],
  ['rotational=0,transport=NVMe', 'nvme0n1'],
  ['/dev/sdb', 'sdb'],
  ['path=sdb', 'sdb'],
  ['path=pci-0000:00:17.0-ata-1', 'sda'],
  ['/dev/disk/by-path/pci-0000:00:17.0-ata-1.0', 'sda'],
  ['/dev/disk/by-path/pci-0000:00:17.0-ata-10', 'no-disk-matched'],
  ['/dev/disk/by-id/wwn-0x55cd2e414f8a1b2c', 'sda'],
  ['/dev/disk/by-id/scsi-355cd2e414f8a1b2c', 'sda'],
  ['path=/dev/disk/by-id/ata-INTEL_SSDSC2KB480G8_PHYF001', 'sda'],
  ['/dev/disk/by-id/ata-INTEL_SSDSC2KB480G8_XPHYF001', 'no-disk-matched'],
  ['/dev/disk/by-id/nvme-eui.0025385b71b07e2f', 'nvme0n1'],
  ['/dev/disk/by-id/nvme-Samsung_SSD_970_EVO_S4EW_1', 'nvme0n1'],
  ['/dev/disk/by-id/nvme-Samsung_SSD_970_EVO_S4EW_2', 'no-disk-matched'],
  ['/dev/sdc', 'no-disk-matched'],
  ['model=Cruzer', 'no-disk-matched'],
  ['serial=4C53', 'sdc'],
  ['transport=usb', 'sdc'],
])('the rule %s gives %s', (rule, expected) => {
  expect(outcome(ALL, rule)).toBe(expected)
})

test("an NVMe link without a namespace's number means the first namespace", () => {
  const second = { ...NVME, name: 'nvme0n2' }
  expect(outcome([second], '/dev/disk/by-id/nvme-Samsung_SSD_970_EVO_S4EW')).toBe('no-disk-matched')
  expect(outcome([second, NVME], '/dev/disk/by-id/nvme-Samsung_SSD_970_EVO_S4EW')).toBe('nvme0n1')
})

test('without a rule, the only fixed disk is chosen from among media', () => {
  const media = [
    STICK,
    { name: 'sdd', bytes: 8e9, vendor: 'iDRAC', model: 'LCDRIVE' },
    { name: 'sde', bytes: 8e9, vendor: 'Linux', model: 'File-Stor Gadget' },
    { name: 'sdf', bytes: 8e9, readOnly: true },
    { name: 'sdg', bytes: 0 },
    { name: 'mmcblk0', bytes: 8e9, removable: true },
  ]
  expect(outcome([...media, { ...SSD, vendor: 'VMware', model: 'Virtual disk' }])).toBe('sda')
  expect(outcome(media)).toBe('no-disk-matched')
  expect(outcome([])).toBe('no-disk-matched')
  expect(outcome([{ ...SSD, readOnly: true }], 'serial=PHYF001')).toBe('no-disk-matched')
})

test('a disk that is too small is refused, and still makes the choice ambiguous', () => {
  expect(outcome([SSD], undefined, SSD.bytes)).toBe('sda')
  expect(outcome([SSD], undefined, SSD.bytes + 1)).toBe('disk-too-small')
  expect(outcome([SSD, HDD], undefined, 1e12)).toBe('several-disks-matched')
})

test('a refusal lists every disk, why it is out, and a rule for it', () => {
  const twin = { ...HDD, name: 'sdd', path: 'pci-0000:03:00.0-sas-phy1-lun-0' }
  expect(refusal(() => chooseDisk([SSD, HDD, STICK, twin], 'size>1TB', 40e9)).message.split('\n')).toEqual([
    '2 disks match the rule "size>1TB", so nothing was written:',
    '  sda (480.1 GB, INTEL SSDSC2KB48, serial PHYF001): size does not match; choose it with --disk serial=PHYF001',
    '  sdb (4.001 TB, ST4000NM0035, serial ZC11): matches; choose it with --disk path=/dev/sdb',
    '  sdc (32 GB, Cruzer, serial 4C53): size does not match; too small',
    `  sdd (4.001 TB, ST4000NM0035, serial ZC11): matches; choose it with --disk path=${twin.path}`,
  ])
})

test('every rule that a refusal offers chooses its disk, whatever the disks report', () => {
  const text = fc.option(fc.oneof(fc.constantFrom('A', 'a', '0 1', 'x,y'), fc.string()), { nil: undefined })
  const disk = fc.record({ serial: text, wwn: text, path: text, removable: fc.boolean() })
  const property = fc.property(fc.array(disk, { minLength: 1, maxLength: 5 }), (found) => {
    const disks = found.map((fields, index) => ({ ...fields, name: `sd${'abcde'[index]}`, bytes: 1e9 }))
    const lines = refusal(() => chooseDisk(disks, 'size=9PB', 1)).message.split('\n')
    for (const [index, { name, removable }] of disks.entries()) {
      const offered = lines[index + 1].split('; choose it with --disk ')[1]
      if (removable && offered === undefined) continue
      expect(outcome(disks, offered.replace(/^'(.*)'$/, '$1').replaceAll("'\\''", "'"))).toBe(name)
    }
  })
  fc.assert(property, { seed: 5, numRuns: 300 })
})

test.each([
  ['', 'has an empty term'],
  ['serial=A,', 'has an empty term'],
  ['serial=', 'has no value'],
  ['seriall=A', 'did you mean serial?'],
  ['wwid=A', 'did you mean wwn?'],
  ['sda', 'did you mean /dev/sda?'],
  ['size', 'put the rule in quotes'],
  ['size=480G', "write 480GB as on the disk's label, or 480GiB"],
  ['size=480', 'needs a decimal or binary unit'],
  ['size=>1TB', 'use =, >, <, >= or <='],
  ['model!=x', 'unknown comparison'],
  ['model=x size>1TB', 'separate them with commas'],
  ['serial=A*', 'give the whole serial'],
  ['serial=A,serial=B', 'gives serial twice'],
  ['wwn=0x123', '16 or 32 hex digits'],
  ['rotational=ssd', 'rotational=false'],
  ['transport=nmve', 'did you mean nvme?'],
  ['/dev/nvme0n1p2', 'is a partition'],
  ['/dev/disk/by-label/root', 'does not name hardware'],
  ['/dev/sda; reboot', 'is not a path'],
  ['serial=a\nb', 'control character'],
  [`model=${'x'.repeat(1024)}`, 'longer than 1024'],
])('bad rule %# is refused with advice', (rule, advice) => {
  const error = refusal(() => parseDiskRule(rule))
  expect(error).toMatchObject({ code: 'bad-disk-rule', exitCode: 2 })
  expect(describeError(error)).toContain(advice)
})

test('any text is a rule or is refused as a bad one', () => {
  const piece = fc.oneof(
    fc.constantFrom('size', 'wwn', 'path', 'model', '=', '>', ',', '/dev/', '1', 'GB'),
    fc.string(),
  )
  const known = /^(?:sd[abc]|nvme0n1|bad-disk-rule|no-disk-matched|several-disks-matched)$/
  const property = fc.property(fc.array(piece), (pieces) => known.test(outcome(ALL, pieces.join(''))))
  fc.assert(property, { seed: 5, numRuns: 1000 })
})

test("the first 16 of a RAID volume's 32 digits match it, unless a sibling shares them", () => {
  const [boot, data] = ['1', '2'].map((last) => ({
    name: `sd${last}`,
    bytes: 480e9,
    wwn: `naa.6d094660123456002b0000000000000${last}`,
  }))
  expect(outcome([SSD, boot], 'wwn=0x6d09466012345600')).toBe('sd1')
  expect(outcome([boot, data], 'wwn=0x6d09466012345600')).toBe('several-disks-matched')
})
