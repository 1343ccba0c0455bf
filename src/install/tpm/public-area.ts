// TPM2B_PUBLIC, of part 2 of the TPM 2.0 library specification: only the storage keys that can take a credential.
import { createHash, createPublicKey, type JsonWebKey, type KeyObject } from 'node:crypto'
import { InputError } from '../../common/errors.ts'

export interface StorageKey {
  key: KeyObject
  /** Of its name algorithm, as `node:crypto` calls it. */
  hash: string
  aesBits: number
  /** What the TPM knows it by: that algorithm's number, and its digest of the public area. */
  name: Buffer
}

const ALGORITHM = { rsa: 0x01, aes: 0x06, none: 0x10, ecc: 0x23, cfb: 0x43 }
const HASHES: Record<number, string> = { 0x0b: 'sha256', 0x0c: 'sha384', 0x0d: 'sha512' }
const CURVES: Record<number, [name: string, bytes: number]> = { 3: ['P-256', 32], 4: ['P-384', 48], 5: ['P-521', 66] }
/** fixedTPM, restricted and decrypt: it cannot leave its TPM, and opens only what the TPM has checked. */
const STORAGE_ATTRIBUTES = 0x2 | 0x1_0000 | 0x2_0000
const RSA_BITS = [2048, 3072, 4096]

function malformed(fault: string): InputError {
  return new InputError('bad-tpm-key', fault)
}

class Reader {
  #rest: Buffer

  constructor(bytes: Buffer) {
    this.#rest = bytes
  }

  take(length: number): Buffer {
    if (length > this.#rest.length) throw malformed('it is cut short')
    const taken = this.#rest.subarray(0, length)
    this.#rest = this.#rest.subarray(length)
    return taken
  }

  number(length: 2 | 4): number {
    return this.take(length).readUIntBE(0, length)
  }

  sized(): Buffer {
    return this.take(this.number(2))
  }

  end(): void {
    if (this.#rest.length > 0) throw malformed('it has bytes after its end')
  }
}

function rsaKey(area: Reader): JsonWebKey {
  const [bits, exponent, modulus] = [area.number(2), area.number(4), area.sized()]
  const isWhole = modulus.length * 8 === bits && (modulus[0] ?? 0) >= 0x80 && (modulus.at(-1) ?? 0) % 2 === 1
  if (!RSA_BITS.includes(bits) || !isWhole) throw malformed(`its modulus is not one of ${RSA_BITS.join(', ')} bits`)
  if (exponent !== 0 && exponent !== 65_537) throw malformed('its exponent is not 65537')
  return { kty: 'RSA', n: modulus.toString('base64url'), e: 'AQAB' }
}

function eccKey(area: Reader): JsonWebKey {
  const [crv, size = 0] = CURVES[area.number(2)] ?? []
  if (!crv || area.number(2) !== ALGORITHM.none) throw malformed('its curve is not a plain NIST one')
  // A TPM may leave out leading zeros.
  const [x, y] = [area.sized(), area.sized()].map((part) =>
    Buffer.concat([Buffer.alloc(Math.max(0, size - part.length)), part]).toString('base64url'),
  )
  return { kty: 'EC', crv, x, y }
}

/** Fails with `bad-tpm-key`, whose message completes "it is no TPM key: ...". */
export function parseStorageKey(bytes: Buffer): StorageKey {
  const outer = new Reader(bytes)
  const inner = outer.sized()
  outer.end()
  const area = new Reader(inner)
  const [type, hash, attributes] = [area.number(2), HASHES[area.number(2)], area.number(4)]
  if (type !== ALGORITHM.rsa && type !== ALGORITHM.ecc) throw malformed('it is neither RSA nor ECC')
  if (!hash) throw malformed('its name algorithm is not SHA-256, SHA-384 or SHA-512')
  area.sized()
  const [cipher, aesBits, mode, scheme] = [area.number(2), area.number(2), area.number(2), area.number(2)]
  const isStorage = (attributes & STORAGE_ATTRIBUTES) === STORAGE_ATTRIBUTES && scheme === ALGORITHM.none
  if (!isStorage || cipher !== ALGORITHM.aes || mode !== ALGORITHM.cfb || ![128, 192, 256].includes(aesBits)) {
    throw malformed('it is not a storage key with AES that is fixed to its TPM')
  }
  const jwk = type === ALGORITHM.rsa ? rsaKey(area) : eccKey(area)
  area.end()
  const name = Buffer.concat([inner.subarray(2, 4), createHash(hash).update(inner).digest()])
  try {
    return { key: createPublicKey({ key: jwk, format: 'jwk' }), hash, aesBits, name }
  } catch {
    throw malformed('its point is not on its curve')
  }
}
