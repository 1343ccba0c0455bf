// A bootstrap token for a node that metalman does not install, in each form that a node can join with.
import type { ClusterInfo } from '../api/cluster-schema.ts'
import type { Kube } from '../kube/client.ts'
import { bootstrapKubeconfig, discoveryHashes, joinCommand, kubernetesYaml } from './kubeconfig.ts'
import { ensureBootstrapRbac } from './rbac.ts'
import { type BootstrapToken, createToken, type TokenRequest } from './tokens.ts'

type JoinToken = BootstrapToken & { server: string; caCertHashes: string[]; joinCommand: string; kubeconfig: string }

export async function createJoinToken(kube: Kube, info: ClusterInfo, request: TokenRequest): Promise<JoinToken> {
  if (!info.madeByKubeadm && !request.groups) await ensureBootstrapRbac(kube)
  const made = await createToken(kube, request)
  const address = { ca: info.ca, server: info.server }
  return {
    ...made,
    server: info.server,
    caCertHashes: discoveryHashes(info.ca),
    joinCommand: joinCommand(address, made.token),
    kubeconfig: kubernetesYaml(bootstrapKubeconfig(address, made.token)),
  }
}
