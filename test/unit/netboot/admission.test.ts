import fc from 'fast-check'
import { Fleet } from '../../../src/netboot/fleet.ts'
import { machine } from '../../support/machines.ts'

const macOf = (id: number) => `52:54:00:00:00:0${id}`
const small = fc.nat(3)
const change = fc.record({ name: fc.constantFrom('a', 'b', 'c', 'd'), card: fc.option(fc.tuple(small, small)) })

test('in any order of changes no MAC or address is served twice, none is taken away, and none lies idle', () => {
  const property = fc.property(fc.array(change, { maxLength: 30 }), (changes) => {
    const fleet = new Fleet({ site: '', assignsAddresses: true, neighbourMac: () => undefined })
    const served = () => fleet.machines().filter(({ metadata }) => !fleet.refusalOf(metadata.name))
    const leaseOf = ({ spec }) => spec.host.netboot.dhcpLeases[0]
    for (const { name, card } of changes) {
      const bystanders = served().filter(({ metadata }) => metadata.name !== name)
      if (card) fleet.put(machine(name, { mac: macOf(card[0]), ipv4: `10.0.0.${card[1] + 1}` }))
      else fleet.remove(name)

      expect(served()).toEqual(expect.arrayContaining(bystanders))
      for (const one of fleet.machines()) {
        const { mac, ipv4 } = leaseOf(one)
        const holders = [fleet.findByMac(mac).machine, fleet.findByAddress(ipv4)?.machine]
        if (served().includes(one)) expect(holders).toEqual([one, one])
        else expect([holders.includes(one), holders.some(Boolean)]).toEqual([false, true])
      }
    }
  })
  fc.assert(property, { seed: 8, numRuns: 200 })
})
