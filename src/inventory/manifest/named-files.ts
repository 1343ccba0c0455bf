// A manifest may name files for its configs and its network. They are read when it is, as the flags' files are.
import { resolve } from 'node:path'
import type { Machine, MachineProfile } from '../../api/machine-schema.ts'
import type { Secret } from '../../api/secret-schema.ts'
import { isObject, textField } from '../../common/json.ts'
import { readNetworkFile } from '../network-file.ts'
import { configRef, ownedSecret, profileOwner } from '../owned-secrets.ts'
import { child } from './unbounded.ts'

export interface NamedFiles {
  /** Whose Secret holds the configs. */
  owner: string
  configs: { index: number; path: string; filesDir?: string }[]
  network?: string
}

/** Edits the manifest, which is yet to be validated, so that it refers to where the files will be. */
export function takeNamedFiles(manifest: Record<string, unknown>, baseDir: string): NamedFiles | undefined {
  const [os, name] = [child(child(manifest, 'spec'), 'os'), textField(manifest.metadata, 'name') ?? '']
  if (!os) return undefined
  const files: NamedFiles = { owner: manifest.kind === 'Machine' ? name : profileOwner(name), configs: [] }
  const configs: unknown[] = Array.isArray(os.configs) ? os.configs : []
  for (const [index, config] of configs.entries()) {
    const [file, filesDir] = [textField(config, 'file'), textField(config, 'filesDir')]
    if (!isObject(config) || file === undefined || config.secretRef) continue
    const { file: _file, filesDir: _folder, ...rest } = config
    configs[index] = { name: file, ...rest, secretRef: configRef(files.owner, index) }
    files.configs.push({ index, path: resolve(baseDir, file), filesDir: filesDir && resolve(baseDir, filesDir) })
  }
  const network = isObject(os.network) && Object.keys(os.network).join() === 'file' && textField(os.network, 'file')
  if (network) files.network = resolve(baseDir, network)
  return network || files.configs.length > 0 ? files : undefined
}

/** Puts the network into the resource, and gives the Secret with its configs. Throws an InputError. */
export async function readNamedFiles(
  { spec: { os = {} }, kind }: Machine | MachineProfile,
  { owner, configs, network }: NamedFiles,
  warn: (message: string) => void,
): Promise<Secret | undefined> {
  if (network !== undefined) os.network = await readNetworkFile(network)
  if (configs.length === 0) return undefined
  const { readOneConfig } = await import('../configs.ts')
  const texts: Record<string, string> = {}
  for (const { index, path, filesDir } of configs) {
    const mayBeTemplate = os.configs?.[index]?.template ?? kind === 'MachineProfile'
    texts[configRef(owner, index).key] = await readOneConfig(path, { filesDir, mayBeTemplate, warn })
  }
  return (await ownedSecret({ get: async () => undefined }, owner, configRef(owner, 0).name, texts)).wanted
}
