import { isObject } from '../../common/json.ts'
import { formatPath, type Path } from '../../common/yaml-documents.ts'
import type { Diagnose, Place } from '../input.ts'
import { readConfig } from '../spec/read.ts'
import { validateConfig } from '../spec/validate.ts'
import type { Context } from './context.ts'

function parse(bytes: Buffer): unknown {
  try {
    return JSON.parse(bytes.toString())
  } catch {
    return undefined
  }
}

/**
 * Checks a config embedded under `ignition.config`, which Ignition will read at boot. Faults are errors where Butane
 * refuses them, and warnings where it does not look: in a local file, and in a config of another spec version.
 */
export function checkNestedConfig(bytes: Buffer, at: Path, context: Context): void {
  const value = parse(bytes)
  const version = isObject(value) && isObject(value.ignition) ? value.ignition.version : undefined
  const isOtherSpec = typeof version === 'string' && version !== context.dialect.spec && /^\d+\.\d+\.\d+/.test(version)
  const isFatal = at.at(-1) === 'inline' && !isOtherSpec
  const diagnose: Diagnose = ({ severity, path, message }) => {
    context[isFatal && severity === 'error' ? 'error' : 'warn'](at, `in this config, ${path}: ${message}`)
  }
  if (!isObject(value)) {
    return context[isFatal ? 'error' : 'warn'](at, 'must be Ignition JSON; to merge Butane, pass it as another input')
  }
  const { position } = context.place(at)
  const locate = (path: Path): Place => ({ position, path: formatPath(path) })
  const config = readConfig(value, locate, diagnose)
  if (config) validateConfig({ name: context.name, config, locate }, diagnose)
}
