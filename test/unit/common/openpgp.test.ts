import { Readable } from 'node:stream'
import { createCleartextMessage, createMessage, generateKey, sign } from 'openpgp'
import { verifyCleartext, verifyDetached } from '../../../src/common/openpgp.ts'

const newKey = () => generateKey({ userIDs: [{ name: 'Archive' }], subkeys: [{ sign: true }], format: 'object' })
const [pinned, stranger] = [await newKey(), await newKey()]
const trust = {
  keys: [Buffer.from('not a key'), Buffer.from(stranger.publicKey.armor() + pinned.publicKey.armor())],
  fingerprints: [pinned.publicKey.getFingerprint().toUpperCase()],
  subject: 'the list',
}
const clearSign = async (...signers: (typeof pinned)[]) =>
  sign({ message: await createCleartextMessage({ text: 'a\n- b' }), signingKeys: signers.map((s) => s.privateKey) })

test('one signature by a pinned key among several gives the signed text', async () => {
  expect(await verifyCleartext(await clearSign(stranger, pinned), trust)).toBe('a\n- b')
  expect(await verifyCleartext(await clearSign(pinned), { ...trust, keys: [pinned.publicKey.write()] })).toBe('a\n- b')
})

test('a changed text, a signer that is not pinned and an unsigned text are refused', async () => {
  for (const document of [(await clearSign(pinned)).replace(/^a$/m, 'c'), await clearSign(stranger), 'a']) {
    await expect(verifyCleartext(document, trust)).rejects.toMatchObject({ code: 'bad-signature' })
  }
})

test('without a pinned key, the error names the fingerprints', async () => {
  await expect(
    verifyCleartext(await clearSign(stranger), { ...trust, keys: [stranger.publicKey.write()] }),
  ).rejects.toMatchObject({ code: 'no-trusted-key', hint: expect.stringContaining(trust.fingerprints[0]!) })
})

test('a detached signature covers exactly its bytes, whole or streamed', async () => {
  const data = Buffer.alloc(300_000, 'data')
  const detach = async ({ privateKey: signingKeys }: typeof pinned) =>
    sign({ message: await createMessage({ binary: data }), signingKeys, detached: true, format: 'object' })
  const signature = await detach(pinned)
  await verifyDetached(data, Buffer.from(signature.armor()), trust)
  await verifyDetached(Readable.from([data.subarray(0, 7), data.subarray(7)]), signature.write(), trust)
  const refused = { code: 'bad-signature' }
  await expect(verifyDetached(data.subarray(1), signature.write(), trust)).rejects.toMatchObject(refused)
  await expect(verifyDetached(data, (await detach(stranger)).write(), trust)).rejects.toMatchObject(refused)
  await expect(verifyDetached(data, Buffer.from('junk'), trust)).rejects.toMatchObject(refused)
})
