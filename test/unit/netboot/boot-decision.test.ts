import { bootsFromNetwork, chooseLoader } from '../../../src/netboot/boot-decision.ts'
import { machine } from '../../support/machines.ts'

const URL = 'http://192.0.2.1:8880'
const full = {
  dhcpBootImageName: 'shimx64.efi',
  httpBootPath: 'http/shim x64.efi',
  loaders: { bios: 'undionly.kpxe', 'uefi-amd64': 'ipxe.efi', 'uefi-arm64': 'ipxe-arm64.efi' },
  ipxeScript: 'boot.ipxe',
}

test.each([
  ['bios', 'pxe', 'undionly.kpxe'],
  ['uefi-amd64', 'pxe', 'ipxe.efi'],
  ['uefi-arm64', 'pxe', 'ipxe-arm64.efi'],
  ['uefi-ia32', 'pxe', 'shimx64.efi'],
  ['uefi-amd64', 'http', `${URL}/http/shim%20x64.efi`],
  ['uefi-arm64', 'http', `${URL}/ipxe-arm64.efi`],
  ['bios', 'ipxe', `${URL}/boot.ipxe`],
  ['uefi-arm64', 'ipxe', `${URL}/boot.ipxe`],
])('%s firmware booting by %s gets %s', (firmware, method, file) => {
  expect(chooseLoader({ firmware, method }, full, URL)).toEqual({ kind: 'boot', file })
})

test('HTTP boot falls back to the TFTP loader', () => {
  expect(chooseLoader({ firmware: 'uefi-amd64', method: 'http' }, { dhcpBootImageName: 'a.efi' }, URL)).toEqual({
    kind: 'boot',
    file: `${URL}/a.efi`,
  })
})

test('iPXE is never handed iPXE, even by an image with no script', () => {
  const offer = chooseLoader({ firmware: 'bios', method: 'ipxe' }, { loaders: full.loaders }, URL)
  expect(offer).toMatchObject({ kind: 'none', reason: expect.stringContaining('ipxeScript') })
})

test('an iPXE ROM may start a loader that is not iPXE', () => {
  const offer = chooseLoader({ firmware: 'uefi-amd64', method: 'ipxe' }, { dhcpBootImageName: 'shimx64.efi' }, URL)
  expect(offer).toEqual({ kind: 'boot', file: 'shimx64.efi' })
})

test('firmware that the image has no loader for is named', () => {
  const offer = chooseLoader({ firmware: 'uefi-arm64', method: 'pxe' }, { loaders: { bios: 'a' } }, URL)
  expect(offer).toMatchObject({ kind: 'none', type: 'no-loader', reason: expect.stringContaining('uefi-arm64') })
})

test.each([
  [undefined, true],
  ['Done', false],
  ['Failed', false],
  ['Netbooting', true],
])('with no disk image and an install that is %s, netbooting is %s', (stage, expected) => {
  const status = stage && { install: { stage, operation: 'repave', operationUid: 'u1' } }
  expect(bootsFromNetwork({ ...machine('n1', { mac: '52:54:00:00:00:01' }), status })).toBe(expected)
})
