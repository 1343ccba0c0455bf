// TPM2_MakeCredential in software: "Credential Protection" in part 1 of the TPM 2.0 library specification.
import {
  createCipheriv,
  createHash,
  createHmac,
  diffieHellman,
  generateKeyPairSync,
  type KeyObject,
  publicEncrypt,
  randomBytes,
} from 'node:crypto'
import type { StorageKey } from './public-area.ts'

export interface Credential {
  /** A TPM2B_ID_OBJECT and a TPM2B_ENCRYPTED_SECRET, each with its length. */
  credentialBlob: Buffer
  encryptedSecret: Buffer
}

const EMPTY = Buffer.alloc(0)
const label = (text: string): Buffer => Buffer.from(`${text}\0`)
const digestBytes = (hash: string): number => createHash(hash).digest().length

function number(value: number, length: 2 | 4): Buffer {
  const bytes = Buffer.alloc(length)
  bytes.writeUIntBE(value, 0, length)
  return bytes
}

const sized = (bytes: Buffer): Buffer => Buffer.concat([number(bytes.length, 2), bytes])

/** KDFa. No key here is longer than a digest, so one round is all of it. */
function derive(hash: string, seed: Buffer, purpose: string, context: Buffer, bytes: number): Buffer {
  const input = Buffer.concat([number(1, 4), label(purpose), context, number(bytes * 8, 4)])
  return createHmac(hash, seed).update(input).digest().subarray(0, bytes)
}

function pointOf(key: KeyObject): [Buffer, Buffer] {
  const { x = '', y = '' } = key.export({ format: 'jwk' })
  return [Buffer.from(x, 'base64url'), Buffer.from(y, 'base64url')]
}

/** A fresh seed, and the form in which only the key's holder can recover it. */
function shareSeed({ key, hash }: StorageKey): { seed: Buffer; shared: Buffer } {
  const namedCurve = key.asymmetricKeyDetails?.namedCurve
  if (!namedCurve) {
    const seed = randomBytes(digestBytes(hash))
    return { seed, shared: publicEncrypt({ key, oaepHash: hash, oaepLabel: label('IDENTITY') }, seed) }
  }
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve })
  const [[ourX, ourY], [theirX]] = [pointOf(publicKey), pointOf(key)]
  // KDFe
  const input = Buffer.concat([
    number(1, 4),
    diffieHellman({ privateKey, publicKey: key }),
    label('IDENTITY'),
    ourX,
    theirX,
  ])
  return { seed: createHash(hash).update(input).digest(), shared: Buffer.concat([sized(ourX), sized(ourY)]) }
}

/** Only the TPM that holds both the endorsement key and the object of that name can open it. `secret` has 32 bytes. */
export function makeCredential(endorsement: StorageKey, objectName: Buffer, secret: Buffer): Credential {
  const { hash, aesBits } = endorsement
  const { seed, shared } = shareSeed(endorsement)
  const cipher = createCipheriv(
    `aes-${aesBits}-cfb`,
    derive(hash, seed, 'STORAGE', objectName, aesBits / 8),
    Buffer.alloc(16),
  )
  const identity = Buffer.concat([cipher.update(sized(secret)), cipher.final()])
  const integrityKey = derive(hash, seed, 'INTEGRITY', EMPTY, digestBytes(hash))
  const integrity = createHmac(hash, integrityKey).update(identity).update(objectName).digest()
  return { credentialBlob: sized(Buffer.concat([sized(integrity), identity])), encryptedSecret: sized(shared) }
}
