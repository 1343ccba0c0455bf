// The parts of a kubeconfig's user that kubectl knows and client-node does not, or not in full.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import type { ClientRequest } from 'node:http'
import type { RequestOptions } from 'node:https'
import { buffer } from 'node:stream/consumers'
import type * as Api from '@kubernetes/client-node'
import { errorCode, errorMessage } from '../common/errors.ts'
import { isObject, parseObject } from '../common/json.ts'
import { timeLimit, unlessAborted } from '../common/wait.ts'
import { loadClientLibrary } from './client.ts'

const [PLUGIN_LIMIT_MS, PROMPT_LIMIT_MS] = [60_000, 600_000]
/** For a credential that names no expiry. */
const KEPT_MS = 300_000

interface Exec {
  apiVersion?: string
  command: string
  args?: string[] | null
  env?: { name: string; value: string }[] | null
  installHint?: string
  interactiveMode?: string
  provideClusterInfo?: boolean
}

/** As the file spells them. */
export interface UserExtras {
  exec?: Exec
  tokenFile?: string
  'as-groups'?: string[]
  'as-uid'?: string
  'as-user-extra'?: Record<string, string[]>
}

export type User = Api.User & { extras?: UserExtras }

type Credential = Partial<Record<'token' | 'clientCertificateData' | 'clientKeyData' | 'expirationTimestamp', string>>

function execInfo({ apiVersion, provideClusterInfo }: Exec, config: Api.KubeConfig, interactive: boolean): string {
  const { server, caData, caFile, tlsServerName, skipTLSVerify, proxyUrl } = config.getCurrentCluster() ?? {}
  const cluster = provideClusterInfo && {
    server,
    'certificate-authority-data': caFile ? readFileSync(caFile, 'base64') : caData,
    'tls-server-name': tlsServerName,
    'insecure-skip-tls-verify': skipTLSVerify,
    'proxy-url': proxyUrl,
  }
  return JSON.stringify({ apiVersion, kind: 'ExecCredential', spec: { interactive, ...(cluster && { cluster }) } })
}

/** Its standard error is the operator's, since that is where it asks for a login. */
async function runPlugin(exec: Exec, config: Api.KubeConfig): Promise<Credential> {
  const isInteractive = exec.interactiveMode !== 'Never' && process.stdin.isTTY === true
  const own = Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value]))
  const child = spawn(exec.command, exec.args ?? [], {
    env: { ...process.env, ...own, KUBERNETES_EXEC_INFO: execInfo(exec, config, isInteractive) },
    stdio: [isInteractive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  })
  using limit = timeLimit(isInteractive ? PROMPT_LIMIT_MS : PLUGIN_LIMIT_MS, () => new Error('it did not end in time'))
  const [output, [status]] = await unlessAborted(
    Promise.all([buffer(child.stdout), once(child, 'close')]),
    limit.signal,
  ).catch((cause: unknown) => {
    child.kill()
    const isMissing = errorCode(cause) === 'ENOENT'
    const help = isMissing && exec.installHint ? ` (${exec.installHint.trim().replace(/\s+/g, ' ')})` : ''
    throw new Error(
      `its plugin ${exec.command} ${isMissing ? 'was not found' : `failed: ${errorMessage(cause)}`}${help}`,
    )
  })
  const credential = parseObject(String(output))?.status
  if (status === 0 && isObject(credential)) return credential
  throw new Error(`its plugin ${exec.command} ${status === 0 ? 'gave no credential' : `ended with ${status}`}`)
}

function authenticatorOf(config: Api.KubeConfig): Parameters<Api.KubeConfig['addAuthenticator']>[0] {
  let kept: { credential: Credential; until: number } | undefined
  let running: Promise<Credential> | undefined
  async function fromPlugin(exec: Exec): Promise<Credential> {
    if (kept && Date.now() < kept.until) return kept.credential
    // Requests that come together share one run, and so one prompt.
    const credential = await (running ??= runPlugin(exec, config).finally(() => (running = undefined)))
    kept = { credential, until: Date.parse(credential.expirationTimestamp ?? '') || Date.now() + KEPT_MS }
    return credential
  }
  return {
    isAuthProvider: ({ extras }: User) => Boolean(extras?.exec ?? extras?.tokenFile),
    async applyAuthentication({ extras: { exec, tokenFile = '' } = {} }: User, options: RequestOptions) {
      // The file is read each time, since a projected token is replaced.
      const credential = exec ? await fromPlugin(exec) : { token: (await readFile(tokenFile, 'utf8')).trim() }
      const { token, clientCertificateData: cert, clientKeyData: key } = credential as Credential
      if (token) options.headers = Object.assign(options.headers ?? {}, { Authorization: `Bearer ${token}` })
      if (cert) Object.assign(options, { cert, key })
    },
  }
}

/** These headers are repeated for each value, which only the request itself can do. So they are set by its agent. */
function impersonateBy(agent: unknown, { extras = {} }: Pick<User, 'extras'>): void {
  const extra = Object.entries(extras['as-user-extra'] ?? {})
  const headers = Object.entries({
    'Impersonate-Group': extras['as-groups'],
    'Impersonate-Uid': extras['as-uid'],
    ...Object.fromEntries(extra.map(([key, values]) => [`Impersonate-Extra-${encodeURIComponent(key)}`, values])),
  }).filter(([, value]) => value?.length)
  if (headers.length === 0) return
  const target = agent as { addRequest(request: ClientRequest, options: unknown): void }
  const addRequest = target.addRequest.bind(target)
  target.addRequest = (request, options) => {
    for (const [name, value = ''] of headers) request.setHeader(name, value)
    addRequest(request, options)
  }
}

/** A config whose users may have `extras`. */
export async function newKubeConfig(): Promise<Api.KubeConfig> {
  const { KubeConfig } = await loadClientLibrary()
  const config = new (class extends KubeConfig {
    override async applySecurityAuthentication(context: Api.RequestContext): Promise<void> {
      await super.applySecurityAuthentication(context)
      impersonateBy(context.getAgent(), (this.getCurrentUser() as User | null) ?? {})
    }

    override async applyToHTTPSOptions(options: RequestOptions): Promise<void> {
      await super.applyToHTTPSOptions(options)
      impersonateBy(options.agent, (this.getCurrentUser() as User | null) ?? {})
    }
  })()
  config.addAuthenticator(authenticatorOf(config))
  return config
}
