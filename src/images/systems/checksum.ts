import { InputError } from '../../common/errors.ts'
import { hashFile } from '../files.ts'
import { DIGEST } from '../reference.ts'
import { formatBytes } from '../wording.ts'
import type { PrepareOptions } from './contracts.ts'

export type Watcher = Pick<PrepareOptions, 'signal' | 'onProgress'>

export function parseChecksum(text: string): string {
  if (DIGEST.test(text.toLowerCase())) return text.toLowerCase()
  throw new InputError('invalid-checksum', `${JSON.stringify(text.slice(0, 200))} is not a checksum`, {
    hint: 'write sha256: and 64 hex digits, or sha512: and 128',
  })
}

export async function checksumOf(path: string, algorithm: string, { signal, onProgress }: Watcher): Promise<string> {
  const hex = await hashFile(path, algorithm, (bytes) => {
    signal.throwIfAborted()
    onProgress(`computing its checksum, ${formatBytes(bytes)} so far`)
  })
  return `${algorithm}:${hex}`
}

/** Does nothing without a checksum. */
export async function verifyChecksum(path: string, expected: string | undefined, watcher: Watcher): Promise<void> {
  const actual = expected && (await checksumOf(path, expected.slice(0, expected.indexOf(':')), watcher))
  if (actual === expected) return
  throw new InputError('checksum-mismatch', `its checksum is ${actual}, not ${expected}`, {
    hint: 'the checksum is of the file as it is downloaded, before decompression',
  })
}
