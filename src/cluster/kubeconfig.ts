import { createHash, X509Certificate } from 'node:crypto'
import { stringify } from 'yaml'
import { certificatesIn } from '../common/certificates.ts'

/** Where a cluster is, and how to tell that it is that one. */
export interface ApiAddress {
  server: string
  /** PEM; empty where the system's authorities vouch for it. */
  ca: string
  tlsServerName?: string
}

export interface Kubeconfig {
  apiVersion: 'v1'
  kind: 'Config'
  clusters: [{ name: string; cluster: Record<string, string | undefined> }]
  users: [{ name: string; user: Record<string, string> }]
  contexts: [{ name: string; context: { cluster: string; user: string } }]
  'current-context': string
}

export function kubeconfigFor(
  { server, ca, tlsServerName }: ApiAddress,
  names: { cluster: string; user: string },
  user: Record<string, string>,
): Kubeconfig {
  const name = `${names.user}@${names.cluster}`
  const cluster = { server, 'certificate-authority-data': btoa(ca) || undefined, 'tls-server-name': tlsServerName }
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: names.cluster, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: names.cluster, user: name } }],
    'current-context': name,
  }
}

/** As Kubernetes reads YAML: with 1.1's idea of what is a number or a boolean. */
export function kubernetesYaml(value: object): string {
  return stringify(value, { compat: 'yaml-1.1', lineWidth: 0, aliasDuplicateObjects: false })
}

export function bootstrapKubeconfig(address: ApiAddress, token: string): Kubeconfig {
  return kubeconfigFor(address, { cluster: 'kubernetes', user: 'bootstrap' }, { token })
}

/** What kubeadm pins: the digest of each CA's public key. */
export function discoveryHashes(ca: string): string[] {
  return certificatesIn(ca).map((pem) => {
    const key = new X509Certificate(pem).publicKey.export({ type: 'spki', format: 'der' })
    return `sha256:${createHash('sha256').update(key).digest('hex')}`
  })
}

export function joinCommand({ server, ca }: ApiAddress, token: string): string {
  const { hostname, port } = new URL(server)
  const endpoint = `${hostname}:${port || 443}`
  const pins = discoveryHashes(ca).map((hash) => `--discovery-token-ca-cert-hash ${hash}`)
  return ['kubeadm join', shellWord(endpoint), '--token', token, ...pins].join(' ')
}

export function shellWord(text: string): string {
  return /^[\w.:/=@%+,-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`
}
