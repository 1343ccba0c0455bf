// From a release's folder and a stored config to the bytes that a machine gets.
import { promisify } from 'node:util'
import { gunzip, gzip } from 'node:zlib'
import { InputError } from '../../common/errors.ts'
import type { Config } from '../config.ts'
import { formatDiagnostic } from '../diagnostics.ts'
import type { Source } from '../input.ts'
import { renderSources } from '../render.ts'
import { readSources } from '../sources.ts'
import { serializeConfig } from '../spec/serialize.ts'
import type { PayloadInputs } from './contracts.ts'

const MAX_PACKED_MIB = 8
const MAX_UNPACKED_MIB = 64

export interface Release {
  sources: Source[]
  warnings: string[]
}

/** A rendered config has its local files inside it, so the server needs nothing from the publisher's disk. */
export async function packConfig(config: Config): Promise<Buffer> {
  const text = Buffer.from(serializeConfig(config))
  const packed = text.length <= MAX_UNPACKED_MIB * 2 ** 20 ? await promisify(gzip)(text) : undefined
  if (packed && packed.length <= MAX_PACKED_MIB * 2 ** 20) return packed
  const limit = `${MAX_UNPACKED_MIB} MiB, or ${MAX_PACKED_MIB} MiB compressed`
  throw new InputError('payload-too-large', `the rendered configs are over the limit of ${limit}`, {
    hint: 'let machines download large files, with contents.source and verification.hash',
  })
}

/** A release's configs, and a warning for each thing in it that is left out. A release with none is refused. */
export async function readRelease(root: string): Promise<Release> {
  const warnings: string[] = []
  const sources = await readSources([root], { onSkip: (path, reason) => warnings.push(`skipped ${path}: ${reason}`) })
  return { sources, warnings }
}

export async function composePayload(
  release: Release | undefined,
  { config, specVersion }: PayloadInputs,
  { strict }: { strict?: boolean } = {},
): Promise<{ bytes: Buffer; warnings: string[] }> {
  const unpacked = config && (await promisify(gunzip)(config, { maxOutputLength: MAX_UNPACKED_MIB * 2 ** 20 }))
  const own = unpacked ? [{ name: '<published configs>', text: unpacked.toString() }] : []
  const rendered = renderSources([...(release?.sources ?? []), ...own], { specVersion, strict })
  const warnings = [...(release?.warnings ?? []), ...rendered.warnings.map(formatDiagnostic)]
  return { bytes: Buffer.from(serializeConfig(rendered.config)), warnings }
}
