import { isSshPublicKey } from '../api/ssh-key.ts'
import { InputError } from '../common/errors.ts'
import { readText, sourceName } from '../common/read-text.ts'

const MAX_FILE_BYTES = 2 ** 20

function refuse(message: string, hint: string): InputError {
  return new InputError('bad-ssh-key', message, { hint })
}

async function readKeyFile(path: string): Promise<string[]> {
  if (isSshPublicKey(path)) throw refuse('--ssh-key takes a file, not the key itself', 'name its .pub file')
  const [name, text] = [sourceName(path), await readText(path, MAX_FILE_BYTES)]
  if (/PRIVATE KEY|^PuTTY-User-Key-File/.test(text)) throw refuse(`${name} is a private key`, 'give its .pub file')
  if (/BEGIN (SSH2 |RSA )?PUBLIC KEY/.test(text)) {
    throw refuse(`${name} is not in OpenSSH's format`, 'convert it with "ssh-keygen -i -f FILE"')
  }
  const keys = text.split('\n').flatMap((raw, index) => {
    const line = raw.trim()
    if (line === '' || line.startsWith('#')) return []
    if (isSshPublicKey(line)) return [line]
    throw refuse(`${name}:${index + 1}: this is not a whole SSH public key`, 'each key must be on one line')
  })
  if (keys.length === 0) throw refuse(`${name} holds no SSH public key`, 'give a .pub or authorized_keys file')
  return keys
}

/** The keys of `.pub` and `authorized_keys` files, each once. */
export async function readSshKeys(paths: string[]): Promise<string[]> {
  const keys: string[] = []
  for (const path of paths) keys.push(...(await readKeyFile(path)))
  return [...new Set(keys)]
}
