import fc from 'fast-check'
import { reportedHardware } from '../../../src/api/install-status.ts'
import { parseHardware } from '../../../src/install/wire.ts'

test('a hardware report is read, and a value may hold = and spaces', () => {
  const report = [
    'system\tvendor=Acme Inc.\tfirmware=uefi\tsecureBoot=1\tcpus=64\tserial=',
    'nic\tname=eth0\tmac=52:54:00:00:00:0A\tlinkUp=0',
    'disk\tname=nvme0n1\tbytes=960197124096\tmodel=A=B  \trotational=0',
  ]
  expect(parseHardware(report.join('\n'))).toEqual({
    vendor: 'Acme Inc.',
    firmware: 'uefi',
    secureBoot: true,
    cpus: 64,
    nics: [{ name: 'eth0', mac: '52:54:00:00:00:0a', linkUp: false }],
    disks: [{ name: 'nvme0n1', bytes: 960_197_124_096, model: 'A=B', rotational: false }],
  })
})

test.each(['disk\tname=sdb', 'disk\tname=../sdb\tbytes=1'])(
  '%j spoils the report, so no other disk looks unique',
  (line) => {
    expect(parseHardware(`disk\tname=sda\tbytes=1\n${line}`)).toBeUndefined()
  },
)

test('whatever is sent gives a valid record or none', () => {
  const pieces = fc.constantFrom('disk', 'nic', 'system', '\t', '\n', 'name=sda', 'bytes=1', 'mac=', '=', 'model=')
  const property = fc.property(fc.array(fc.oneof(pieces, fc.string())), (parts) => {
    const hardware = parseHardware(parts.join(''))
    return hardware === undefined || reportedHardware.safeParse(hardware).success
  })
  fc.assert(property, { seed: 1, numRuns: 500 })
})
