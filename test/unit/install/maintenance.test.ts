import fc from 'fast-check'
import { isErasing } from '../../../src/api/maintenance.ts'
import { chooseDisksToErase, commandFamily } from '../../../src/install/maintenance/disk-choice.ts'
import { levelOf } from '../../../src/install/maintenance/records.ts'
import { applyMaintenanceEvent } from '../../../src/install/maintenance/transition.ts'

const disk = (name: string, more = {}) => ({ name, bytes: 1e9, serial: name.toUpperCase(), ...more })
const DISKS = [
  disk('sda'),
  disk('usb', { transport: 'usb' }),
  disk('card', { removable: true }),
  disk('lun', { transport: 'iscsi' }),
  disk('vmfs'),
  disk('locked', { readOnly: true }),
]

test.each([
  [undefined, ['sda']],
  ['size>1MB', ['sda']],
  ['transport=usb', ['usb']],
  ['transport=iscsi', []],
  ['/dev/vmfs', []],
  ['serial=VMFS', ['vmfs']],
  ['serial=LOCKED', []],
])('the rule %s erases %j', (rule, names) => {
  const { chosen } = chooseDisksToErase(DISKS, rule, new Map([['vmfs', 'VMFS']]))
  expect(chosen.map(({ name }) => name)).toEqual(names)
})

test.each([
  [{ transport: 'sas', vendor: 'ATA' }, 'ata'],
  [{ transport: 'usb', vendor: 'ATA' }, 'none'],
  [{ transport: 'scsi', vendor: 'DELL' }, 'none'],
])('a drive with %j gets the commands of %s', (drive, family) => {
  expect(commandFamily(disk('sda', drive))).toBe(family)
})

test.each([
  ['ata-secure-erase-enhanced', true, 'Purge'],
  ['ata-secure-erase-enhanced', false, 'Clear'],
  ['overwrite', true, 'Clear'],
  ['something-new', true, 'Clear'],
])('%s, with rotational %s, reaches %s', (method, rotational, level) => {
  expect(levelOf(method, disk('sda', { rotational }))).toBe(level)
})

test('in any order of events, an erasure that has begun is never armed again, and ends only by `ended`', () => {
  const erasure = {
    hardware: { nics: [], disks: [] },
    disks: [{ name: 'sda', outcome: 'Erasing' }],
    sparesSystem: false,
  }
  const types = 'armed armed started begun begun progressed faulted retried leaving ended stopped disarmed closed'
  const events = fc.array(fc.constantFrom(...types.split(' ')), { maxLength: 12, size: 'max' })
  let begun = 0
  const property = fc.property(events, (all) => {
    const status: any = { installed: { writtenAt: 't', isFinished: true } }
    const apply = (type: string) =>
      applyMaintenanceEvent(status, 'uid', { type, purpose: 'erase', erasure, fault: { final: false } } as any, 't')
    apply('prepared')
    let hasBegun = false
    for (const type of all) {
      const wasErasing = isErasing({ status })
      if (apply(type) && type === 'begun') [hasBegun, begun] = [true, begun + 1]
      if (wasErasing) expect(isErasing({ status })).toBe(type !== 'ended')
      if (hasBegun) expect(status.netboot?.armed).toBeFalsy()
      expect(status.installed === undefined).toBe(hasBegun)
    }
  })
  fc.assert(property, { seed: 20, numRuns: 500 })
  expect(begun).toBeGreaterThan(20)
})
