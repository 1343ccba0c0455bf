import { X509Certificate } from 'node:crypto'
import { BEGINNING_OF_TIME, createAuthority, END_OF_TIME, issueCertificate } from '../../src/common/certificates.ts'
import { type EmulatorOptions, startRedfishEmulator } from '../../src/lab/redfish/emulator.ts'
import type { Request } from '../../src/lab/redfish/messages.ts'
import { switchOnlyHost } from '../../src/lab/redfish/state.ts'

export const BMC_LOGIN = { username: 'admin', password: 'c0rrect:h0rse "battery"' }

/** A fresh certificate for loopback, with the CA that signed it. */
export async function bmcCertificate() {
  const validity = { notBefore: BEGINNING_OF_TIME, notAfter: END_OF_TIME }
  const authority = await createAuthority({ commonName: 'BMC CA', ...validity })
  const names = { commonName: 'bmc', altNames: ['127.0.0.1', 'localhost'] }
  const { certificate, key } = await issueCertificate(authority, { ...names, usages: ['server'], ...validity })
  const fingerprint = new X509Certificate(certificate).fingerprint256.toLowerCase()
  return { tls: { cert: certificate, key }, ca: authority.certificate, fingerprint }
}

let sharedCertificate: ReturnType<typeof bmcCertificate> | undefined

type Options = Partial<EmulatorOptions> & { on?: boolean; certificate?: Awaited<ReturnType<typeof bmcCertificate>> }

/** An emulated BMC on loopback, over TLS unless `tls` is given as undefined. `requests` is all that it was sent. */
export async function startBmc({ on = false, certificate, ...options }: Options = {}) {
  const { tls, ca, fingerprint } = certificate ?? (await (sharedCertificate ??= bmcCertificate()))
  const requests: Request[] = []
  const onRequest = (request: Request): void => {
    requests.push(request)
    options.onRequest?.(request)
  }
  const emulator = await startRedfishEmulator({
    credentials: BMC_LOGIN,
    tls,
    host: switchOnlyHost(on),
    ...options,
    onRequest,
  })
  return { ...emulator, ca, fingerprint, requests }
}

/** The `redfish` field of a machine whose password is in `BMC_SECRET`. */
export function bmcSpec({ url }: { url: string }) {
  return { url, username: BMC_LOGIN.username, passwordRef: { name: 'bmc', key: 'password' } }
}

export const BMC_SECRET = {
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'bmc' },
  data: { password: Buffer.from(BMC_LOGIN.password).toString('base64') },
} as const
