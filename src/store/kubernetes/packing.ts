// etcd takes 1.5 MB for an object, which is some 3,000 targets. So a large operation's are kept compressed.
import { gunzipSync, gzipSync } from 'node:zlib'

const FEWEST_PACKED = 501
const MAX_UNPACKED_BYTES = 256 * 2 ** 20

export function packed(status: { targets?: unknown[] } = {}): object {
  const { targets = [], ...rest } = status
  if (targets.length < FEWEST_PACKED) return status
  return { ...rest, packedTargets: gzipSync(JSON.stringify(targets), { level: 3 }).toString('base64') }
}

export function unpacked({ packedTargets, ...status }: { packedTargets?: string }): object {
  if (packedTargets === undefined) return status
  const text = gunzipSync(Buffer.from(packedTargets, 'base64'), { maxOutputLength: MAX_UNPACKED_BYTES })
  return { ...status, targets: JSON.parse(String(text)) as unknown }
}
