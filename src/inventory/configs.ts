import { basename } from 'node:path'
import { InputError } from '../common/errors.ts'
import { provisionerOf } from '../first-boot/machine-configs.ts'
import { readUserData } from '../first-boot/user-data.ts'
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

/** Reads and checks a machine's `--config` files now, so that a fault does not wait for its first boot. */
export async function readConfigs(
  paths: string[],
  filesDir: string | undefined,
  warn: (message: string) => void,
): Promise<Source[]> {
  const sources = await readSources(paths, { filesDir, onSkip: (path, reason) => warn(`skipped ${path}: ${reason}`) })
  const configs = provisionerOf(sources) === 'cloud-init' ? checkedUserData(sources) : checkedIgnition(sources, warn)
  if (configs.reduce((size, { text }) => size + text.length, 0) > MAX_TOTAL_MIB * 2 ** 20) {
    throw new InputError('file-too-large', `the --config files are over the limit of ${MAX_TOTAL_MIB} MiB`, {
      hint: 'let the machine download large files',
    })
  }
  return configs
}
