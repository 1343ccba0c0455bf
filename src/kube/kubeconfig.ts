import { dirname, resolve } from 'node:path'
import type * as Api from '@kubernetes/client-node'
import { quoted } from '../api/names.ts'
import { InputError } from '../common/errors.ts'
import { readText } from '../common/read-text.ts'
import { Kube, loadClientLibrary } from './client.ts'

export const MAX_KUBECONFIG_BYTES = 16 * 2 ** 20

export async function parseKubeconfig(text: string, origin: string): Promise<Api.KubeConfig> {
  const { KubeConfig } = await loadClientLibrary()
  const config = new KubeConfig()
  try {
    config.loadFromString(text, { onInvalidEntry: 'filter' })
  } catch {
    // The parser's message quotes the text, which holds credentials.
    throw new InputError('bad-kubeconfig', `${origin} is not a kubeconfig`, { hint: 'check that kubectl can read it' })
  }
  return config
}

export async function connectByKubeconfig(path: string, context?: string): Promise<Kube> {
  const config = await parseKubeconfig(await readText(path, MAX_KUBECONFIG_BYTES), path)
  if (context !== undefined && !config.getContextObject(context)) {
    throw new InputError('bad-kubeconfig', `${path} has no context ${quoted(context)}`, {
      hint: `its contexts are: ${config.contexts.map(({ name }) => name).join(', ') || 'none'}`,
    })
  }
  if (context !== undefined) config.setCurrentContext(context)
  config.makePathsAbsolute(dirname(resolve(path)))
  return new Kube(config)
}
