import { generateKeyPairSync } from 'node:crypto'

/** A Machine resource; `netboot` is merged into `spec.host.netboot`. */
export function machine(name: string, lease: Record<string, unknown>, netboot = {}, metadata = {}): any {
  return {
    apiVersion: 'metalman.dev/v1alpha1',
    kind: 'Machine',
    metadata: { name, ...metadata },
    spec: { host: { netboot: { dhcpLeases: [lease], ...netboot } } },
  }
}

/** A fresh ed25519 key as a line of `authorized_keys`. */
export function sshPublicKey(comment: string) {
  const { x } = generateKeyPairSync('ed25519').publicKey.export({ format: 'jwk' })
  const fields = [Buffer.from('ssh-ed25519'), Buffer.from(x!, 'base64url')]
  const blob = Buffer.concat(fields.flatMap((field) => [Buffer.from([0, 0, 0, field.length]), field]))
  return `ssh-ed25519 ${blob.toString('base64')} ${comment}`
}
