import type { API_VERSION, ObjectMeta } from './resource.ts'

export const DEFAULT_HTTPS_PORT = 8443

/** How machines reach a server. A URL is absent when its listener is off, or the host's address is ambiguous. */
export interface ServerEndpoints {
  httpUrl?: string
  httpsUrl?: string
  /** What its certificate is valid for; absent when HTTPS is off. */
  tlsNames?: string[]
}

/** What a site's `serve-pxe` says of itself, in the manner of a Kubernetes Lease. Users do not write these. */
export interface ServerRecord {
  apiVersion: typeof API_VERSION
  kind: 'Server'
  metadata: ObjectMeta
  spec: ServerEndpoints & {
    holderIdentity: string
    renewTime: string
    leaseDurationSeconds: number
    /** Lets another process of the same host see at once that the holder is dead. Only the local store keeps it. */
    process?: string
    /** The holder stopped in good order. */
    released?: boolean
  }
}
