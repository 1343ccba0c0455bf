// What callers on other hosts have uploaded, each in a folder named by its digest.
import { stat } from 'node:fs/promises'
import { join } from 'node:path'
import type { Resource } from '../api/resource.ts'
import { measure } from './cache.ts'
import { namesIn } from './files.ts'

/** A command that has just uploaded it may be yet to store its path. */
const SPARED_MS = 86_400_000

/** A published payload keeps its release's path in a Secret. */
function textOf(resource: Resource): string {
  const values = resource.kind === 'Secret' ? Object.values(resource.data ?? {}) : []
  return JSON.stringify(resource) + values.map((value) => Buffer.from(value, 'base64').toString()).join()
}

/** Those that no resource names, with what an interrupted upload has left. */
export async function unusedUploads(folder: string, state: Resource[]): Promise<{ path: string; size: number }[]> {
  const used = new Set(state.flatMap((resource) => textOf(resource).match(/(?<=\/uploads\/)[\da-f]{64}/g) ?? []))
  const unused = []
  for (const name of await namesIn(folder)) {
    if (used.has(name) || !/^(?:[\da-f]{64}|partial-\w{6})$/.test(name)) continue
    const path = join(folder, name)
    if (Date.now() - (await stat(path)).mtimeMs > SPARED_MS) unused.push({ path, size: (await measure(path)).size })
  }
  return unused
}
