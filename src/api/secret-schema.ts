import type { ObjectMeta } from './resource.ts'

/** As in Kubernetes: the values of `data` are base64. */
export interface Secret {
  apiVersion: 'v1'
  kind: 'Secret'
  metadata: ObjectMeta
  type?: string
  data: Record<string, string>
}

/** As in Kubernetes: the values of `data` are text, those of `binaryData` base64. */
export interface ConfigMap {
  apiVersion: 'v1'
  kind: 'ConfigMap'
  metadata: ObjectMeta
  data?: Record<string, string>
  binaryData?: Record<string, string>
}
