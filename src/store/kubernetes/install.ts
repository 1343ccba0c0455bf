import { API_VERSION } from '../../api/resource.ts'
import { TimeoutError } from '../../common/errors.ts'
import { poll } from '../../common/wait.ts'
import { apiPath } from '../../kube/objects.ts'
import { customResourceDefinitions } from './crds.ts'
import { asStoreFailure } from './failures.ts'
import type { Api } from './write.ts'

const UNTIL_SERVED = { everyMs: 100, limitMs: 60_000 }

async function servedKinds({ kube }: Api): Promise<number> {
  const { resources = [] } = (await kube.get<{ resources?: { name: string }[] }>(`/apis/${API_VERSION}`)) ?? {}
  return resources.filter(({ name }) => !name.includes('/')).length
}

/** Makes or updates the CRDs. Resolves once they are served. */
export async function installDefinitions(api: Api): Promise<void> {
  const definitions = customResourceDefinitions()
  for (const one of definitions) {
    await api.kube.apply(apiPath('apiextensions.k8s.io/v1', 'customresourcedefinitions', one.metadata), one)
  }
  if (await poll(UNTIL_SERVED, async () => (await servedKinds(api)) >= definitions.length)) return
  throw new TimeoutError('timed-out', 'the API does not serve the CRDs', { hint: 'see "kubectl describe crd"' })
}

/** Makes the namespace too. */
export async function installStore(api: Api): Promise<void> {
  const { kube, namespace: name } = api
  try {
    if (!(await kube.get(apiPath('v1', 'namespaces', { name })))) {
      await kube.create(apiPath('v1', 'namespaces'), { metadata: { name } })
    }
    await installDefinitions(api)
  } catch (error) {
    throw asStoreFailure(error, 'cannot install the CRDs')
  }
}
