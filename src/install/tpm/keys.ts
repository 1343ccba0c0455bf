// Endorsement keys as operators and vendors hand them over.
import { createHash, createPublicKey, type KeyObject, X509Certificate } from 'node:crypto'
import { certificatesIn } from '../../common/certificates.ts'
import { InputError } from '../../common/errors.ts'
import { readBytes, readText, sourceName } from '../../common/read-text.ts'
import { parseStorageKey } from './public-area.ts'

const MAX_KEY_BYTES = 64 * 1024
const MAX_CA_BYTES = 16 * 2 ** 20
const MAX_CHAIN = 5

/** The SHA-256 of its SubjectPublicKeyInfo. */
export function fingerprintOf(key: KeyObject | string): string {
  const der = (typeof key === 'string' ? createPublicKey(key) : key).export({ type: 'spki', format: 'der' })
  return `sha256:${createHash('sha256').update(der).digest('hex')}`
}

function attempt<T>(read: () => T): T | undefined {
  try {
    return read()
  } catch {
    return undefined
  }
}

export function isPublicKey(pem: string): boolean {
  return (
    pem.includes('PUBLIC KEY-----') && !pem.includes('PRIVATE') && attempt(() => createPublicKey(pem)) !== undefined
  )
}

/** From a fingerprint, or from a public key or certificate as PEM, DER, TPM2B_PUBLIC or base64 of those. */
export function fingerprintIn(given: Buffer | string): string | undefined {
  const text = given.toString().trim()
  const digits = text.replace(/^sha-?256[:=]/i, '').replaceAll(':', '')
  if (/^[\da-f]{64}$/i.test(digits)) return `sha256:${digits.toLowerCase()}`
  if (text.includes('PRIVATE KEY')) return undefined
  const base64 = /^-+BEGIN [A-Z ]+-+([^-]+)/m.exec(text)?.[1] ?? (/^[\w+/=\s]+$/.test(text) ? text : undefined)
  const bytes = base64 === undefined ? Buffer.from(given) : Buffer.from(base64, 'base64')
  const key =
    attempt(() => createPublicKey({ key: bytes, format: 'der', type: 'spki' })) ??
    attempt(() => new X509Certificate(bytes).publicKey) ??
    attempt(() => parseStorageKey(bytes).key)
  return key && fingerprintOf(key)
}

/** `--tpm-key`: a fingerprint, or a file. */
export async function readFingerprint(value: string): Promise<string> {
  const found = /^(?:sha256:)?[\da-f:]{64,}$/i.test(value)
    ? fingerprintIn(value)
    : fingerprintIn(await readBytes(value, MAX_KEY_BYTES))
  if (found) return found
  throw new InputError('bad-tpm-key', `--tpm-key: ${sourceName(value)} is not a TPM's endorsement key`, {
    hint: 'give its certificate, what "tpm2_createek -u FILE" writes, or sha256:HEX',
  })
}

export async function readVendorAuthorities(paths: string[]): Promise<X509Certificate[]> {
  const bundles = paths.map(async (path) => {
    const found = certificatesIn(await readText(path, MAX_CA_BYTES)).map((pem) => new X509Certificate(pem))
    if (found.length > 0 && found.every(({ ca }) => ca)) return found
    throw new InputError('bad-flag', `--tpm-ca: ${path} must hold CA certificates, and no others`, {
      hint: "give the TPM vendor's, as PEM",
    })
  })
  return (await Promise.all(bundles)).flat()
}

/** DER certificates back to back, as in a TPM's memory, where padding may follow them. */
function chainIn(bytes: Buffer): X509Certificate[] {
  const chain: X509Certificate[] = []
  for (let rest = bytes; rest.length > 4 && rest.readUInt16BE() === 0x3082 && chain.length < MAX_CHAIN;) {
    const length = 4 + rest.readUInt16BE(2)
    const certificate = attempt(() => new X509Certificate(rest.subarray(0, length)))
    if (!certificate) break
    chain.push(certificate)
    rest = rest.subarray(length)
  }
  return chain
}

/** Dates are not checked: a TPM outlives its certificate, which nobody renews. */
export function isCertified(key: KeyObject, certificates: Buffer, authorities: X509Certificate[]): boolean {
  const chain = chainIn(certificates)
  const isIssuer = (issuer: X509Certificate | undefined, of: X509Certificate): boolean =>
    issuer !== undefined && issuer.ca && of.checkIssued(issuer) && of.verify(issuer.publicKey)
  if (!attempt(() => chain[0]?.publicKey.equals(key))) return false
  for (const [index, certificate] of chain.entries()) {
    if (authorities.some((authority) => isIssuer(authority, certificate))) return true
    if (!isIssuer(chain[index + 1], certificate)) return false
  }
  return false
}
