// The credential with which one machine joins.
import type * as Api from '@kubernetes/client-node'
import { INSTALL_LABEL, OWNER_LABEL } from '../api/cluster.ts'
import type { Cluster } from '../api/cluster-schema.ts'
import type { Machine } from '../api/machine-schema.ts'
import { specOf } from '../api/machine.ts'
import { parseKey } from '../api/resource.ts'
import { hasCode, InputError } from '../common/errors.ts'
import type { Kube } from '../kube/client.ts'
import { apiPath } from '../kube/objects.ts'
import { ensureMachineRbac } from './rbac.ts'
import {
  createToken,
  deleteToken,
  extendToken,
  listTokens,
  MACHINE_GROUP,
  parseTokenId,
  requireToken,
} from './tokens.ts'

const LIFETIME_MS = 3_600_000

function selectorOf({ metadata }: Machine): string {
  return `${OWNER_LABEL}=${metadata.uid}`
}

export async function revokeMachineTokens(kube: Kube, machine: Machine): Promise<void> {
  for (const { id } of await listTokens(kube, selectorOf(machine))) await deleteToken(kube, id)
}

/** The token of the machine's present install, if it has one, with at least half its lifetime left. */
export async function keepTokenAlive(kube: Kube, machine: Machine): Promise<string | undefined> {
  const [found] = await listTokens(
    kube,
    `${selectorOf(machine)},${INSTALL_LABEL}=${machine.status?.install?.operationUid}`,
  )
  if (found && Date.parse(found.expiresAt ?? '') - Date.now() < LIFETIME_MS / 2)
    await extendToken(kube, found.id, LIFETIME_MS)
  return found?.token
}

async function newToken(kube: Kube, machine: Machine, cluster: Cluster): Promise<string> {
  const { name, uid = '' } = machine.metadata
  await revokeMachineTokens(kube, machine)
  await ensureMachineRbac(kube, cluster.status?.info?.madeByKubeadm !== false)
  const labels = { [OWNER_LABEL]: uid, [INSTALL_LABEL]: machine.status?.install?.operationUid ?? '' }
  const description = `metalman: for the install of machine ${name}`
  return (await createToken(kube, { ttlMs: LIFETIME_MS, description, labels, groups: [MACHINE_GROUP], machine: name }))
    .token
}

async function serviceAccountToken(kube: Kube, account: string): Promise<string> {
  const path = `${apiPath('v1', 'serviceaccounts', parseKey(account))}/token`
  const body = { spec: { expirationSeconds: LIFETIME_MS / 1000 } }
  try {
    return (await kube.request<Api.AuthenticationV1TokenRequest>('POST', path, { body })).status?.token ?? ''
  } catch (cause) {
    if (!hasCode(cause, 'kube-not-found')) throw cause
    throw new InputError('no-service-account', `the cluster has no service account "${account}"`, {
      hint: 'create it, or take bootstrap.serviceAccount out of the Cluster',
    })
  }
}

/** A token that the operator chose in place of one of ours. It is neither renewed nor revoked. */
export async function operatorsToken(kube: Kube, machine: Machine, cluster: Cluster): Promise<string | undefined> {
  const [named, account] = [specOf(machine).kubernetes?.bootstrapTokenRef?.name, cluster.spec.bootstrap?.serviceAccount]
  if (named !== undefined) {
    const { id, token, expiresAt } = await requireToken(kube, parseTokenId(named))
    if (!expiresAt || Date.parse(expiresAt) > Date.now()) return token
    throw new InputError('bad-token', `the bootstrap token "${id}" expired at ${expiresAt}`, {
      hint: 'make another with "metalman token create", or take bootstrapTokenRef out of the machine',
    })
  }
  return account === undefined ? undefined : serviceAccountToken(kube, account)
}

/** Safe to repeat: an install has one token of ours. */
export async function joinTokenFor(kube: Kube, machine: Machine, cluster: Cluster): Promise<string> {
  const token = (await operatorsToken(kube, machine, cluster)) ?? (await keepTokenAlive(kube, machine))
  return token ?? newToken(kube, machine, cluster)
}
