import { existsSync, readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { delimiter, join } from 'node:path'
import { InputError } from '../../common/errors.ts'
import { Kube, loadClientLibrary } from '../../kube/client.ts'
import { connectWith, loadKubeconfig } from '../../kube/kubeconfig.ts'
import { DEFAULT_NAMESPACE, isInPod, type KubernetesPlace, POD_ACCOUNT } from '../place.ts'
import type { Api } from './write.ts'

async function connect(kubeconfig: string | undefined): Promise<Kube> {
  if (kubeconfig !== undefined) return connectWith(await loadKubeconfig(kubeconfig))
  const { KubeConfig } = await loadClientLibrary()
  const config = new KubeConfig()
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean)
  if (listed.length === 0 && isInPod()) {
    config.loadFromCluster()
    return new Kube(config)
  }
  const [path, ...more] = (listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')]).filter(existsSync)
  if (path !== undefined && more.length === 0) return connectWith(await loadKubeconfig(path))
  const fault = path === undefined ? 'there is no kubeconfig' : 'KUBECONFIG names several files'
  throw new InputError('bad-kubeconfig', `cannot find the Kubernetes store: ${fault}`, {
    hint: 'name one with --store-kubeconfig FILE',
  })
}

/** Contacts nothing. */
export async function findApi({ kubeconfig, namespace }: KubernetesPlace): Promise<Api> {
  const isByAccount = kubeconfig === undefined && !process.env.KUBECONFIG && isInPod()
  const ofPod = isByAccount ? readFileSync(join(POD_ACCOUNT, 'namespace'), 'utf8').trim() : undefined
  return {
    kube: await connect(kubeconfig),
    namespace: namespace ?? (process.env.POD_NAMESPACE || ofPod || DEFAULT_NAMESPACE),
  }
}
