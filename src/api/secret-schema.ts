import { z } from 'zod'
import { dataKey, line, namespacedMetadata } from './metadata-schema.ts'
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

const MAX_DATA_BYTES = 2 ** 20
const TOO_LARGE = 'holds more than 1 MiB of data'

const text = z.record(dataKey, z.string())

// `base64` wraps its output, and Kubernetes accepts that.
const encoded = z.record(
  dataKey,
  z
    .string()
    .overwrite((value) => value.replace(/\s/g, ''))
    .refine(
      (value) => value.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(value),
      "is not base64; plain text goes in a Secret's stringData or a ConfigMap's data",
    ),
)

function sizeOf(data: Record<string, string> = {}, encoding: BufferEncoding): number {
  return Object.values(data).reduce((sum, value) => sum + Buffer.byteLength(value, encoding), 0)
}

const core = { apiVersion: z.literal('v1'), metadata: namespacedMetadata }

export const secretManifest = z
  .strictObject({
    ...core,
    kind: z.literal('Secret'),
    type: line(253).optional(),
    data: encoded.optional(),
    stringData: text.optional(),
  })
  .transform(({ stringData = {}, data, ...secret }): Secret => {
    const added = Object.entries(stringData).map(
      ([key, value]) => [key, Buffer.from(value).toString('base64')] as const,
    )
    return { ...secret, data: { ...data, ...Object.fromEntries(added) } }
  })
  .refine(({ data }) => sizeOf(data, 'base64') <= MAX_DATA_BYTES, TOO_LARGE)

export const configMapManifest = z
  .strictObject({ ...core, kind: z.literal('ConfigMap'), data: text.optional(), binaryData: encoded.optional() })
  .refine(({ data, binaryData }) => sizeOf(data, 'utf8') + sizeOf(binaryData, 'base64') <= MAX_DATA_BYTES, TOO_LARGE)
