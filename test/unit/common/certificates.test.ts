import { X509Certificate } from 'node:crypto'
import {
  BEGINNING_OF_TIME,
  createAuthority,
  END_OF_TIME,
  isAltName,
  isAuthority,
  issueCertificate,
} from '../../../src/common/certificates.ts'

const validity = { notBefore: BEGINNING_OF_TIME, notAfter: END_OF_TIME }

test.each([
  ['ecdsa-p256', 'rsa-2048', { modulusLength: 2048 }],
  ['rsa-2048', 'ecdsa-p256', { namedCurve: 'prime256v1' }],
])('an %s CA signs an %s certificate that OpenSSL reads as it was asked for', async (caType, keyType, details) => {
  const authority = await createAuthority({ commonName: 'ca', keyType: caType, ...validity })
  const pair = await issueCertificate(authority, {
    commonName: 'system:node:n1',
    organizations: ['system:nodes', '#é'],
    usages: ['server', 'client'],
    altNames: ['boot.example', '192.0.2.1', '2001:db8::1'],
    keyType,
    ...validity,
  })
  const [ca, leaf] = [authority, pair].map(({ certificate }) => new X509Certificate(certificate))
  expect([leaf.checkIssued(ca), leaf.verify(ca.publicKey), ca.verify(ca.publicKey)]).toEqual([true, true, true])
  // Not toLegacyObject(): on Node 20, calling it before node:tls has loaded breaks TLS for the whole process.
  expect(leaf.subject).toBe('O=system:nodes\nO=\\#é\nCN=system:node:n1')
  expect(leaf.subjectAltName).toBe('DNS:boot.example, IP Address:192.0.2.1, IP Address:2001:DB8:0:0:0:0:0:1')
  expect(leaf.keyUsage).toEqual(['1.3.6.1.5.5.7.3.1', '1.3.6.1.5.5.7.3.2'])
  expect(leaf.publicKey.asymmetricKeyDetails).toMatchObject(details)
  expect([ca.validFrom, ca.validTo]).toEqual(['Jan  1 00:00:00 1970 GMT', 'Dec 31 23:59:59 9999 GMT'])
  expect([authority, pair, { ...authority, key: pair.key }].map(isAuthority)).toEqual([true, false, false])
})

test('only host names and addresses can be named in a certificate', () => {
  expect(['a', 'Boot.example', '*.example', '192.0.2.1', '::1'].filter((name) => !isAltName(name))).toEqual([])
  expect(['', 'a b', 'a:8443', 'a..b', 'é.example', '192.0.2.300', 'fe80::1%eth0'].filter(isAltName)).toEqual([])
})
