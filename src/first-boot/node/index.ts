import { nodeApiServer } from '../../api/cluster.ts'
import type { JoinStatus } from '../../api/install-status.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { keyOf } from '../../api/resource.ts'
import { requireCluster } from '../../cluster/access.ts'
import type { Source } from '../../ignition/input.ts'
import { readSecretValue } from '../../store/secrets.ts'
import type { Store } from '../../store/store.ts'
import { type Additions } from '../additions.ts'
import { nodeAdditions, type ServerAccess, updateFiles } from './files.ts'
import { nodeModelOf } from './model.ts'

export interface NodeRequest {
  join: JoinStatus
  /** The uid of the install's operation. */
  install?: string
  server?: ServerAccess
  apiServerUrl?: string
}

/** What a machine's first boot is given so that it joins: files of ours, or the operator's external data. */
export async function nodeConfiguration(
  store: Store,
  machine: Machine,
  { join, install, server, apiServerUrl }: NodeRequest,
): Promise<{ additions: Additions; externalConfigs: Source[] }> {
  const cluster = await requireCluster(store, join.cluster)
  if (join.method !== 'external') {
    const model = nodeModelOf(machine, cluster, join, { install, apiServer: nodeApiServer(cluster, apiServerUrl) })
    return { additions: await nodeAdditions(store, cluster, model, server), externalConfigs: [] }
  }
  const additions = { files: updateFiles(cluster.spec.node ?? {}), units: [] }
  const reference = cluster.spec.bootstrap?.externalDataRef
  if (!reference) return { additions, externalConfigs: [] }
  // The second form is how the word looks inside Ignition's data URLs.
  const text = (await readSecretValue(store, reference)).replace(/<MACHINE_NAME>|%3CMACHINE_NAME%3E/g, join.nodeName)
  return { additions, externalConfigs: [{ name: `${keyOf(reference)}[${reference.key}]`, text }] }
}
