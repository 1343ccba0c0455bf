import { Fleet } from '../../../src/netboot/fleet.ts'
import { machine } from '../../support/machines.ts'

const [A, B] = ['52:54:00:00:00:0a', '52:54:00:00:00:0b']

function fleetOf(machines, { neighbours = {}, ...options } = {}) {
  const fleet = new Fleet({ site: '', assignsAddresses: true, neighbourMac: (ip) => neighbours[ip], ...options })
  for (const each of machines) fleet.put(each)
  return Object.assign(fleet, { nameAt: (address) => fleet.findByAddress(address)?.machine.metadata.name })
}

test('two machines that swap addresses are both found, whichever change arrives first', () => {
  const fleet = fleetOf([machine('a', { mac: A, ipv4: '192.0.2.10' }), machine('b', { mac: B, ipv4: '192.0.2.11' })])
  fleet.put(machine('a', { mac: A, ipv4: '192.0.2.11' }))
  fleet.put(machine('b', { mac: B, ipv4: '192.0.2.10' }))
  expect([fleet.nameAt('192.0.2.10'), fleet.nameAt('192.0.2.11')]).toEqual(['b', 'a'])
})

test('a deleted machine is a stranger, also at an address that was overheard', () => {
  const fleet = fleetOf([machine('a', { mac: A })])
  fleet.learnAddress(fleet.findByMac(A), '192.0.2.77')
  expect(fleet.nameAt('192.0.2.77')).toBe('a')
  fleet.remove('a')
  expect(fleet.findByMac(A)).toMatchObject({ type: 'unknown-mac' })
  expect(fleet.nameAt('192.0.2.77')).toBeUndefined()
})

test("another site's machine is refused with its site, and its address means nothing here", () => {
  const theirs = machine('a', { mac: A, ipv4: '192.0.2.10' }, {}, { labels: { 'metalman.dev/site': 'east' } })
  const fleet = fleetOf([theirs], { site: 'west', neighbours: { '192.0.2.10': A } })
  expect(fleet.findByMac(A)).toEqual({
    type: 'other-site',
    reason: 'machine a belongs to site east, and this server to site west',
  })
  expect(fleet.nameAt('192.0.2.10')).toBeUndefined()
  expect(fleet.machines()).toEqual([])
})

test('an overheard address follows its latest holder', () => {
  const fleet = fleetOf([machine('a', { mac: A }), machine('b', { mac: B })])
  fleet.learnAddress(fleet.findByMac(A), '192.0.2.77')
  fleet.learnAddress(fleet.findByMac(B), '192.0.2.77')
  fleet.learnAddress(fleet.findByMac(A), '192.0.2.78')
  expect([fleet.nameAt('192.0.2.77'), fleet.nameAt('192.0.2.78')]).toEqual(['b', 'a'])
})

test('the neighbour table finds a machine whose exchange was not overheard', () => {
  expect(fleetOf([machine('a', { mac: A })], { neighbours: { '192.0.2.77': A } }).nameAt('192.0.2.77')).toBe('a')
})

test.each([
  [true, 'a'],
  [false, 'b'],
])('when we assign addresses is %s, a registered address that another took belongs to %s', (assignsAddresses, name) => {
  const fleet = fleetOf([machine('a', { mac: A, ipv4: '192.0.2.10' }), machine('b', { mac: B })], { assignsAddresses })
  fleet.learnAddress(fleet.findByMac(B), '192.0.2.10')
  expect(fleet.nameAt('192.0.2.10')).toBe(name)
})
