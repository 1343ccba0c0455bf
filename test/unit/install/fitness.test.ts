import { checkFitness } from '../../../src/install/fitness.ts'
import { machineWith } from '../../support/first-boot.ts'

const MAC = '52:54:00:12:34:56'

function fitting({ disk: ofDisk = {}, hardware = {}, contents = {}, ahead = [], network }: any) {
  const disk = { name: 'sdb', bytes: 1e12, sectorBytes: 512, modules: ['sd_mod', 'ahci'], ...ofDisk }
  const root = { modules: new Set(['sd_mod', 'ahci', 'igb']), hasNetplan: true, hasNetworkManager: false }
  const machine = machineWith([])
  return {
    machine: { ...machine, effectiveSpec: { ...machine.spec, os: { network } } },
    install: { image: 'ubuntu:24.04', provisioner: 'cloud-init' },
    hardware: { firmware: 'uefi', nics: [{ mac: MAC, modules: ['igb'] }], disks: [...ahead, disk], ...hardware },
    disk,
    contents: { sectorBytes: 512, hasBootCode: true, hasEsp: true, hasSignedLoader: true, root, ...contents },
    serverAddress: '192.0.2.2',
  } as any
}

const on = (link: object) => ({ ethernets: { a: { addresses: ['192.0.2.10/24'], ...link } } })

test.each([
  ['no driver smartpqi for sdb', { disk: { modules: ['sd_mod', 'smartpqi'] } }],
  ['no driver bnxt_en for its NIC', { hardware: { nics: [{ mac: MAC, modules: ['bnxt_en'] }] } }],
  ['sdb has 4096-byte ones', { disk: { sectorBytes: 4096 } }],
  ['no signed loader', { hardware: { secureBoot: true }, contents: { hasSignedLoader: false } }],
  ['would start the system on sda', { hardware: { firmware: 'bios' }, ahead: [{ name: 'sda', bootCode: true }] }],
  ['needs the NIC 52:54:00:00:00:09', { network: on({ match: { macaddress: '52:54:00:00:00:09' } }) }],
  ['no route to this server', { network: on({ addresses: ['10.0.0.5/24'] }) }],
  ['no module 8021q', { network: { ...on({}), vlans: { v: { id: 2, link: 'a' } } } }],
])('an install is refused that has %s', (message, given) => {
  expect(() => checkFitness(fitting(given))).toThrow(message)
})

test.each([
  ['everything fits', {}],
  ["the image's modules are unknown", { disk: { modules: ['smartpqi'] }, contents: { root: undefined } }],
  ['an older installer names no modules', { disk: { modules: undefined }, hardware: { nics: [{ mac: MAC }] } }],
  ['a missing NIC is optional', { network: on({ match: { macaddress: '52:54:00:00:00:09' }, optional: true }) }],
])('an install goes ahead where %s', (_, given) => {
  expect(checkFitness(fitting(given))).toEqual([])
})

test('a BIOS install behind an empty disk gets a warning', () => {
  const given = { hardware: { firmware: 'bios' }, ahead: [{ name: 'sda' }] }
  expect(checkFitness(fitting(given))).toEqual([expect.stringContaining('not its first disk')])
})
