/** An `authorized_keys` line: options, if any, then the type, the key and a comment. */
const KEY_LINE = /(?:^|\s)((?:ssh|ecdsa|sk)-[\w@.-]+) +([A-Za-z\d+/]+={0,2})(?:\s|$)/

/** True if the line holds one whole public key: a key that was cut short would lock the operator out. */
export function isSshPublicKey(line: string): boolean {
  const [, type, encoded] = KEY_LINE.exec(line) ?? []
  if (!type || !encoded || /[^\P{Cc}\t]/u.test(line)) return false
  const blob = Buffer.from(encoded, 'base64')
  if (blob.length < 4 || blob.toString('latin1', 4, 4 + blob.readUInt32BE(0)) !== type) return false
  // Certificates also hold fields that carry no length.
  if (type.includes('-cert-')) return true
  let [offset, fields] = [0, 0]
  for (; offset + 4 <= blob.length; fields++) offset += 4 + blob.readUInt32BE(offset)
  return offset === blob.length && fields >= (type === 'ssh-ed25519' ? 2 : 3)
}
