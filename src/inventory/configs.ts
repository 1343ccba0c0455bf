import { basename } from 'node:path'
import { promisify } from 'node:util'
import { gunzip } from 'node:zlib'
import { errorMessage, InputError } from '../common/errors.ts'
import { readBytes, sourceName, textOf } from '../common/read-text.ts'
import { provisionerOf } from '../first-boot/machine-configs.ts'
import { readUserData } from '../first-boot/user-data.ts'
import { isTemplate } from '../go-template/as-data.ts'
import { formatDiagnostic } from '../ignition/diagnostics.ts'
import type { Source } from '../ignition/input.ts'
import { readSources, renderSources, selfContainedText } from '../ignition/render.ts'

const MAX_TOTAL_MIB = 64

/** The server must not need the operator's folder, so Butane that may name files there is stored translated. */
function selfContained(source: Source): Source {
  const text = source.filesDir === undefined ? source.text : selfContainedText(source)
  return { name: basename(source.name), text }
}

function checkedIgnition(sources: Source[], warn: (message: string) => void): Source[] {
  for (const warning of renderSources(sources).warnings) warn(formatDiagnostic(warning))
  return sources.map(selfContained)
}

function checkedUserData(sources: Source[]): Source[] {
  sources.forEach(readUserData)
  return sources.map(({ name, text }) => ({ name: basename(name), text }))
}

/** cloud-init takes user-data that is gzipped, as clouds' size limits make people do. */
async function readUnzipped(path: string, maxBytes: number): Promise<string> {
  const bytes = await readBytes(path, maxBytes)
  if (bytes[0] !== 0x1f || bytes[1] !== 0x8b) return textOf(bytes, path)
  const unzipped = await promisify(gunzip)(bytes, { maxOutputLength: maxBytes }).catch((cause: unknown) => {
    throw new InputError('unreadable-file', `${sourceName(path)} cannot be unzipped: ${errorMessage(cause)}`, { cause })
  })
  return textOf(unzipped, path)
}

/** The text to store for a file that a manifest names. A template is checked with each machine that it is for. */
export async function readOneConfig(
  path: string,
  { filesDir, mayBeTemplate, warn }: { filesDir?: string; mayBeTemplate: boolean; warn: (message: string) => void },
): Promise<string> {
  const text = await readUnzipped(path, MAX_TOTAL_MIB * 2 ** 20)
  if (filesDir === undefined) return text
  if (mayBeTemplate && isTemplate(text)) {
    throw new InputError('invalid-config', `${path} is a template, so it cannot have a filesDir`, {
      hint: 'put its local files into a config of their own, or set "template: false"',
    })
  }
  return (await readConfigs([path], filesDir, warn))[0]?.text ?? text
}

/** Reads and checks a machine's `--config` files now, so that a fault does not wait for its first boot. */
export async function readConfigs(
  paths: string[],
  filesDir: string | undefined,
  warn: (message: string) => void,
): Promise<Source[]> {
  const onSkip = (path: string, reason: string): void => warn(`skipped ${path}: ${reason}`)
  const sources = await readSources(paths, { filesDir, onSkip, read: readUnzipped })
  const configs = provisionerOf(sources) === 'cloud-init' ? checkedUserData(sources) : checkedIgnition(sources, warn)
  if (configs.reduce((size, { text }) => size + text.length, 0) > MAX_TOTAL_MIB * 2 ** 20) {
    throw new InputError('file-too-large', `the --config files are over the limit of ${MAX_TOTAL_MIB} MiB`, {
      hint: 'let the machine download large files',
    })
  }
  return configs
}
