// captured.json holds DISCOVERs of Debian 12's OVMF and iPXE builds, recorded with QEMU's filter-dump.
import { readFileSync } from 'node:fs'
import { decodePacket } from '../../../../src/netboot/dhcp/packet.ts'
import { hex, LOCAL, rack } from './rack.ts'

const captured = JSON.parse(readFileSync(new URL('captured.json', import.meta.url), 'utf8'))
const discover = (client: string) => hex(captured[client].join(''))

test("OVMF's DISCOVER is decoded", () => {
  const { options, ...header }: any = decodePacket(discover('OVMF PXE'))
  expect(header).toMatchObject({ op: 1, xid: 0x5b37abca, flags: 0x8000, mac: LOCAL.mac, giaddr: '0.0.0.0', file: '' })
  expect([...options.keys()]).toEqual([53, 57, 55, 97, 94, 93, 60])
  expect(String(options.get(60))).toBe('PXEClient:Arch:00007:UNDI:003000')
  expect(options.get(97)).toEqual(hex('00 33221100 5544 7766 8899 aabbccddeeff'))
})

test.each([
  ['OVMF PXE', 'uefi-amd64.loader'],
  ['OVMF HTTP boot', 'http://192.0.2.1:8880/uefi-amd64.loader'],
  ['QEMU ROM', 'http://192.0.2.1:8880/boot.ipxe'],
  ['undionly.kpxe', 'http://192.0.2.1:8880/boot.ipxe'],
  ['snponly.efi', 'http://192.0.2.1:8880/boot.ipxe'],
  ['ipxe.efi', 'http://192.0.2.1:8880/boot.ipxe'],
])('%s is offered %s, with an address or without', (client, file) => {
  expect(rack().send(discover(client))).toMatchObject({ file, yiaddr: LOCAL.ipv4 })
  expect(rack({ mode: 'proxy' }).send(discover(client))).toMatchObject({ file, yiaddr: '0.0.0.0' })
})
