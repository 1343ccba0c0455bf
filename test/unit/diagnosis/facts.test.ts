import { factsOf } from '../../../src/diagnosis/facts.ts'

const entry = (type, message): any => ({ at: '', service: '', level: 'info', type, message })

test.each([
  ['ack', 'leased 10.0.0.5', {}],
  ['ack', 'leased 10.0.0.5 and shim.efi (uefi-amd64, PXE)', { bootMethod: 'pxe' }],
  ['offer', 'offered 10.0.0.5 and ipxe.efi (uefi-amd64, limited iPXE)', { bootMethod: 'pxe' }],
  ['offer', 'offered 10.0.0.5 and http://10.0.0.1/boot.ipxe (bios, iPXE)', { bootMethod: 'ipxe' }],
  ['proxy-ack', 'confirmed http://10.0.0.1/shim.efi (uefi-amd64, HTTP boot) as a proxy', { bootMethod: 'http' }],
  ['sent', 'sent a (1).efi (12 bytes)', { path: 'a (1).efi' }],
  ['handshake-failed', 'TLS with a client failed: ERR_SSL_NO_SHARED_CIPHER', { isCertificateRefused: false }],
])('a stored %s entry without facts is understood: %s', (type, message, facts) => {
  expect(factsOf(entry(type, message))).toEqual(facts)
})

test('the wording of an entry with facts does not matter', () => {
  expect(factsOf({ ...entry('sent', 'sent other (1 bytes)'), facts: { path: 'initrd' } })).toEqual({ path: 'initrd' })
})
