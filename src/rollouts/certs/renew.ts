// Renews the certificates of control planes, one at a time, and makes sure that the new ones are served.
import { Duplex, PassThrough } from 'node:stream'
import { connect } from 'node:tls'
import { parseEndpoint } from '../../api/cluster.ts'
import { KUBEADM_API } from '../../api/kubeadm-overlay.ts'
import { parseLifetime } from '../../api/lifetime.ts'
import { kubernetesYaml } from '../../cluster/kubeconfig.ts'
import { formatDuration } from '../../common/duration.ts'
import { InputError, OperatorError } from '../../common/errors.ts'
import type { JsonObject } from '../../common/json.ts'
import type { Kube } from '../../kube/client.ts'
import type { Job, Policy, Step, StepContext } from '../engine.ts'
import {
  componentOf,
  COMPONENTS,
  factsOf,
  kubeadmSettings,
  listMembers,
  type Member,
  type NodeChoice,
  requireMember,
  withEtcd,
} from '../facts.ts'
import { healthUrls } from '../health-urls.ts'
import type { NodeShell, TaskFile } from '../node-shell.ts'
import { retryTransient } from '../step-wait.ts'
import { type Facts, isDoneLately, type Progress } from '../../cluster/rollout-progress.ts'
import {
  type Goal,
  NodeShells,
  planForRun,
  policyOf,
  readyStep,
  rehearse,
  type RolloutOptions,
  underLock,
} from '../session.ts'
import { type NodeCertificate, pkiFolderOf, readCertificates } from './check.ts'

const ADDRESS_ANNOTATION = 'kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint'

export interface RenewalRequest extends NodeChoice {
  /** Such as `90d`. By default the cluster's own setting, which is a year unless it was changed. */
  lifetime?: string
}

export interface RenewalPlan {
  /** In their order. */
  nodes: string[]
}

export interface RenewalResult extends RenewalPlan {
  /** Of the nodes that this run renewed. */
  certificates: NodeCertificate[]
}

function goalOf({ lifetime }: RenewalRequest): Goal {
  return { kind: 'renewal', goal: `of certificates${lifetime ? ` for ${lifetime}` : ''}` }
}

async function observe(
  kube: Kube,
  { isChosen = () => true }: RenewalRequest,
  done: Progress['nodes'],
  isIdle: boolean,
): Promise<Facts> {
  const nodes = (await listMembers(kube))
    .filter(({ isControlPlane }) => isControlPlane)
    .map((member) =>
      factsOf(member, { isChosen: isChosen(member.node, true), isCurrent: isDoneLately(done[member.name]) }),
    )
  return withEtcd(kube, nodes, isIdle)
}

function apiAddressOf(member: Member): { host: string; port: number } {
  const address = parseEndpoint(
    componentOf(member, 'kube-apiserver')?.metadata?.annotations?.[ADDRESS_ANNOTATION] ?? '',
  )
  if (address) return address
  throw new OperatorError('not-kubeadm', 'it has no kube-apiserver pod of kubeadm', { retry: 'futile' })
}

/** kubeadm has no flag for the lifetime, so it is given the cluster's settings with that one changed. */
function kubeadmConfig(settings: JsonObject, member: Member, lifetime: string | undefined): TaskFile {
  const { host: advertiseAddress, port: bindPort } = apiAddressOf(member)
  const period = lifetime && { certificateValidityPeriod: formatDuration(parseLifetime(lifetime)) }
  const init = {
    apiVersion: settings.apiVersion,
    kind: 'InitConfiguration',
    localAPIEndpoint: { advertiseAddress, bindPort },
  }
  return {
    path: 'kubeadm.yaml',
    mode: 0o600,
    bytes: Buffer.from([init, { ...settings, ...period }].map(kubernetesYaml).join('---\n')),
  }
}

/** A TLS handshake from the node itself, since this host may reach the API only through a balancer. */
async function servedFingerprint(shell: NodeShell, member: Member): Promise<string | undefined> {
  const [up, down] = [new PassThrough(), new PassThrough()]
  const { host: address, port } = apiAddressOf(member)
  const relayed = shell.relay(address, String(port), { stdin: up, stdout: down })
  // The certificate is compared with the node's own file, and nothing is sent.
  const socket = connect({
    socket: Duplex.from({ readable: down, writable: up }).on('error', () => undefined),
    rejectUnauthorized: false,
  })
  let fingerprint: string | undefined
  socket
    .on('error', () => undefined)
    .once('secureConnect', () => {
      fingerprint = socket.getPeerCertificate().fingerprint256
      socket.end()
    })
  await relayed.finally(() => socket.destroy())
  return fingerprint
}

function renewalJob(
  kube: Kube,
  request: RenewalRequest,
  { nodes }: Progress,
  options: RolloutOptions & { policy: Policy },
  onRenewed: (certificates: NodeCertificate[]) => void,
): Job {
  const { stepTimeoutMs: limitMs } = options.policy
  const shells = new NodeShells(kube, options)
  const lookUp = (context: StepContext): Promise<[Member, JsonObject]> =>
    retryTransient(context, limitMs, () => Promise.all([requireMember(kube, context.node), kubeadmSettings(kube)]))
  const steps: Record<string, Step> = {
    async renew(context) {
      const [member, settings] = await lookUp(context)
      await shells.of(context).runTask(context, limitMs, {
        id: `renew-certificates-${context.ticket}`,
        scripts: ['renew-certificates.sh', 'components.sh'],
        settings: {
          PKI: pkiFolderOf(settings),
          COMPONENTS: COMPONENTS.filter((name) => componentOf(member, name)).join(' '),
          WAIT_SECONDS: Math.ceil(limitMs / 2000),
        },
        files: [kubeadmConfig(settings, member, request.lifetime), ...healthUrls(member)],
      })
    },
    async confirm(context) {
      const [[member, settings], shell] = [await lookUp(context), shells.of(context)]
      const certificates = await readCertificates(shell, context, member.name, pkiFolderOf(settings))
      const { fingerprint, expiresAt } = certificates.find(({ name }) => name === 'apiserver') ?? {}
      await shell.whenUp(context, limitMs, async () => {
        const served = await servedFingerprint(shell, member)
        if (served !== undefined && served === fingerprint) return undefined
        return served ? 'the API server still serves another certificate' : 'the API server does not answer'
      })
      options.onNote?.(`${member.name} serves a certificate that expires at ${expiresAt}`)
      onRenewed(certificates)
    },
    ready: readyStep(kube, limitMs),
  }
  return {
    observe: (isIdle) => observe(kube, request, nodes, isIdle),
    steps,
    after: (context) => shells.close(context),
  }
}

/** Changes nothing. Fails with `not-kubeadm` or `unhealthy`. */
export async function planRenewal(
  kube: Kube,
  request: RenewalRequest,
  options: RolloutOptions = {},
): Promise<RenewalPlan> {
  if (request.lifetime !== undefined) parseLifetime(request.lifetime)
  if ((await kubeadmSettings(kube)).apiVersion !== KUBEADM_API && request.lifetime !== undefined) {
    throw new InputError('bad-usage', 'kubeadm takes a lifetime only from 1.31 on', {
      hint: 'leave it out, for a year',
    })
  }
  const nodes = await rehearse(kube, goalOf(request), await observe(kube, request, {}, true), policyOf(options))
  if (nodes.length > 0) return { nodes }
  throw new InputError('no-such-node', 'no control plane is chosen', {
    hint: 'workers need nothing: kubelets renew their own',
  })
}

export async function renewCertificates(
  kube: Kube,
  request: RenewalRequest = {},
  options: RolloutOptions = {},
): Promise<RenewalResult> {
  const plan = await planForRun(kube, options, () => planRenewal(kube, request, options))
  const settings = { ...options, policy: policyOf(options) }
  const certificates: NodeCertificate[] = []
  await underLock(kube, goalOf(request), settings, (progress) =>
    renewalJob(kube, request, progress, settings, (renewed) => certificates.push(...renewed)),
  )
  return { ...plan, certificates }
}
