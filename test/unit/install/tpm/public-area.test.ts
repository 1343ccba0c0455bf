import { generateKeyPairSync } from 'node:crypto'
import fc from 'fast-check'
import { makeCredential } from '../../../../src/install/tpm/credential.ts'
import { fingerprintIn, fingerprintOf, isCertified } from '../../../../src/install/tpm/keys.ts'
import { parseStorageKey } from '../../../../src/install/tpm/public-area.ts'

const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex')
const sized = (bytes: Buffer) => Buffer.concat([Buffer.of(bytes.length >> 8, bytes.length), bytes])
const part = (text?: string) => sized(Buffer.from(text!, 'base64url'))
const rsa = generateKeyPairSync('rsa', { modulusLength: 2048 }).publicKey
const ecc = generateKeyPairSync('ec', { namedCurve: 'P-256' }).publicKey
const [{ n }, { x, y }] = [rsa, ecc].map((key) => key.export({ format: 'jwk' }))
const AREAS = [
  sized(Buffer.concat([hex('0001 000b 000300b2 0000 0006 0080 0043 0010 0800 00000000'), part(n)])),
  sized(Buffer.concat([hex('0023 000b 000300b2 0000 0006 0080 0043 0010 0003 0010'), part(x), part(y)])),
]

test.each([0, 1])('a key has one fingerprint, however it is written (%d)', (index) => {
  const key = [rsa, ecc][index]
  const [pem, der] = [key.export({ type: 'spki', format: 'pem' }), key.export({ type: 'spki', format: 'der' })]
  const digits = fingerprintOf(key)
    .slice(7)
    .toUpperCase()
    .replace(/..(?!$)/g, '$&:')
  const forms = [AREAS[index], pem, String(pem).replaceAll('\n', ' '), der, der.toString('base64'), digits]
  expect(forms.map((form) => fingerprintIn(form))).toEqual(forms.map(() => fingerprintOf(key)))
})

test('a damaged key is refused in words, or can take a credential', () => {
  const damage = fc.tuple(fc.constantFrom(...AREAS), fc.nat(40), fc.nat(3), fc.uint8Array({ maxLength: 3 }))
  const property = fc.property(damage, ([area, at, length, junk]) => {
    const bytes = sized(Buffer.concat([area.subarray(2, 2 + at), junk, area.subarray(2 + at + length)]))
    let key
    try {
      key = parseStorageKey(bytes)
    } catch (error) {
      return expect(error).toMatchObject({ code: 'bad-tpm-key' })
    }
    expect(makeCredential(key, key.name, Buffer.alloc(32)).credentialBlob.length).toBeGreaterThan(64)
    expect(isCertified(key.key, Buffer.concat([hex('3082'), bytes]), [])).toBe(false)
  })
  fc.assert(property, { seed: 10, numRuns: 3000 })
})
