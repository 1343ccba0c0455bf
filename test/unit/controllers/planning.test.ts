import { scheduleSite } from '../../../src/controllers/operations/planning.ts'
import { machine } from '../../support/machines.ts'

const redfish = { url: 'https://chassis', username: 'root', passwordRef: { name: 'bmc', key: 'password' } }

function started(
  targets: Record<string, object>[],
  { maxInstalls = 250, operationKind = 'HostReplace', pace }: any = {},
) {
  const operations = targets.map((own, index): any => ({
    metadata: { name: `op-${index}` },
    spec: { operationKind, pace },
    status: {
      queuedAt: new Date(index).toISOString(),
      targets: Object.entries(own).map(([machineRef, fields]) => ({ machineRef, phase: 'Pending', ...fields })),
    },
  }))
  const machineNamed = (name: string) =>
    machine(name, { mac: '52:54:00:00:00:01' }, { redfish: { ...redfish, deviceID: name } })
  const site = { operations, machineNamed, rankOf: () => 0, maxConcurrentMachines: 10, maxInstalls }
  return scheduleSite(site).flatMap(({ start, halt }) => halt?.reason ?? start)
}

const at = (stage: string) => ({ phase: 'InProgress', stage, startedAt: '2026-01-01' })
const wipedAndFailed = { phase: 'Failed', wiped: true, startedAt: '2026-01-01', completedAt: '2026-01-02' }
const done = { phase: 'Complete', startedAt: '2026-01-01', completedAt: '2026-01-02' }

test('a machine that waits for its turn to join holds no place under --max-installs', () => {
  expect(started([{ a: at('WaitingRepave') }, { b: {} }], { maxInstalls: 1 })).toEqual([])
  expect(started([{ a: at('WaitingJoin') }, { b: {} }], { maxInstalls: 1 })).toEqual(['b'])
})

test('systems behind one BMC are installed side by side, but rebooted in turn', () => {
  expect(started([{ a: at('WaitingRepave'), b: {} }])).toEqual(['b'])
  expect(started([{ a: at('WaitingOff'), b: {} }], { operationKind: 'HostReboot' })).toEqual([])
})

test('a failure that spent no disk is not among the first three, and a success among them lifts that brake', () => {
  const spared = { ...wipedAndFailed, wiped: undefined }
  expect(started([{ a: wipedAndFailed, b: wipedAndFailed, c: wipedAndFailed, d: {} }])).toEqual(['FirstWipesFailed'])
  expect(started([{ a: spared, b: spared, c: spared, d: {} }])).toEqual(['d'])
  expect(started([{ a: done, b: wipedAndFailed, c: wipedAndFailed, d: wipedAndFailed, e: {} }])).toEqual(['e'])
})

test('machines that failed count against --max-unavailable', () => {
  const pace: any = { maxUnavailable: '2', maxFailures: 9 }
  expect(started([{ a: done, b: wipedAndFailed, c: {}, d: {} }], { pace })).toEqual(['c'])
  expect(started([{ a: wipedAndFailed, b: wipedAndFailed, c: {} }], { pace })).toEqual(['TooManyUnavailable'])
})
