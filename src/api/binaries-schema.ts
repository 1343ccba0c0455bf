import { z } from 'zod'
import { isWebUrl } from './cluster.ts'
import { line } from './metadata-schema.ts'

/** Where the jump host gets the programs of a cluster's nodes. */
export const binarySources = z.strictObject({
  /** A mirror's URL or a folder. By default each program comes from its upstream. */
  source: line(4096)
    .refine((text) => !text.includes('://') || isWebUrl(text), 'is not an http or https URL')
    .optional(),
})

/** A program that is verified and lies in the cache. */
export const nodeBinary = z.object({
  /** `containerd`, `cni-plugins` and `keepalived` are tar.gz archives. `snapshot` is etcd's, for a restore. */
  name: z.enum(['kubeadm', 'kubelet', 'kubectl', 'containerd', 'runc', 'cni-plugins', 'keepalived', 'snapshot']),
  sha256: z.string(),
  bytes: z.number(),
})

export type BinarySources = z.infer<typeof binarySources>
export type NodeBinary = z.infer<typeof nodeBinary>
