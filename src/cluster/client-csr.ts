// A kubelet's first certificate, which it asks for with a bootstrap token.
import { isOpen } from '../api/install.ts'
import type { Machine } from '../api/machine-schema.ts'
import { specOf } from '../api/machine.ts'
import { quoted } from '../api/names.ts'
import { readSigningRequest } from '../common/certificates.ts'
import type { KubeCsr } from '../kube/csr.ts'
import { MACHINE_GROUP } from './tokens.ts'

export const CLIENT_SIGNER = 'kubernetes.io/kube-apiserver-client-kubelet'
const USAGES = ['digital signature', 'key encipherment', 'client auth']

/** The id of the token that asks, if it is one made for a machine and the request is still open. */
export function requestingToken({ spec, status }: KubeCsr): string | undefined {
  const isOurs =
    spec.signerName === CLIENT_SIGNER && !status?.conditions?.length && spec.groups?.includes(MACHINE_GROUP)
  return isOurs ? /^system:bootstrap:(\w{6})$/.exec(spec.username ?? '')?.[1] : undefined
}

/** Why a request with that machine's token must be denied, if it must. */
export async function clientCsrFault({ spec }: KubeCsr, machine: Machine): Promise<string | undefined> {
  const { install } = machine.status ?? {}
  // The agent of another netboot image may join after its first boot has ended the install.
  if (install?.join ? !isOpen(install) : install?.stage === 'Failed') return 'its install is over'
  const request = await readSigningRequest(atob(spec.request))
  if (!request) return 'it cannot be read'
  const { commonNames, organizations, altNames } = request
  const name = install?.join?.nodeName ?? specOf(machine).kubernetes?.nodeRef?.name ?? machine.metadata.name
  const own = `system:node:${name}`
  if (commonNames.join('\n') !== own)
    return `it is for ${quoted(commonNames.join(', '))}, and the token only for ${own}`
  if (organizations.join('\n') !== 'system:nodes') return 'its organization is not system:nodes alone'
  return altNames.length > 0 || spec.usages?.some((one) => !USAGES.includes(one))
    ? 'it asks for more than a client needs'
    : undefined
}
