import { z } from 'zod'
import { metadata, name } from './metadata-schema.ts'
import { API_VERSION, type ObjectMeta } from './resource.ts'

export const operationSpec = z.strictObject({
  operationKind: z.enum(['HostPowerOn', 'HostPowerOff', 'HostReboot']),
  /** Wins over the selector. */
  machineRef: name.optional(),
  machineSelector: z
    .strictObject({
      matchLabels: z.record(z.string(), z.string()).optional(),
      matchExpressions: z
        .array(
          z.strictObject({
            key: z.string(),
            operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
            values: z.array(z.string()).optional(),
          }),
        )
        .optional(),
    })
    .optional(),
  /** `gracePeriod`: ask the system to shut down, and force it off only after this Go duration. */
  parameters: z.strictObject({ gracePeriod: z.string().optional() }).optional(),
  ttlSecondsAfterFinished: z.coerce.number().int().min(0).optional(),
})

/** A MachineOperation as users write it. */
export const operationManifest = z.strictObject({
  apiVersion: z.literal(API_VERSION),
  kind: z.literal('MachineOperation'),
  metadata,
  spec: operationSpec,
})

const phase = z.enum(['Pending', 'InProgress', 'Complete', 'Failed'])

export const condition = z.object({
  type: z.string(),
  status: z.enum(['True', 'False', 'Unknown']),
  reason: z.string(),
  message: z.string().optional(),
  lastTransitionTime: z.string(),
})

const target = z.object({
  machineRef: z.string(),
  /** A machine made anew under the same name is not the one that was meant. */
  machineUid: z.string().optional(),
  phase,
  stage: z.string().optional(),
  /** Why it failed, as one word. */
  reason: z.string().optional(),
  message: z.string().optional(),
  attempts: z.number(),
  stageStartedAt: z.string().optional(),
  lastAttemptAt: z.string().optional(),
  startedAt: z.string().optional(),
  completedAt: z.string().optional(),
})

export const operationStatus = z.object({
  phase,
  message: z.string().optional(),
  startedAt: z.string().optional(),
  completedAt: z.string().optional(),
  conditions: z.array(condition).optional(),
  /** Whose server took it on, and when: of two operations on one machine or BMC, the earlier goes first. */
  site: z.string().optional(),
  queuedAt: z.string().optional(),
  /** Frozen when the operation is first seen, and sorted by name. */
  targets: z.array(target).optional(),
})

export type Condition = z.infer<typeof condition>
export type OperationStatus = z.infer<typeof operationStatus>
export type OperationTarget = z.infer<typeof target>

export interface MachineOperation {
  apiVersion: typeof API_VERSION
  kind: 'MachineOperation'
  metadata: ObjectMeta
  spec: z.infer<typeof operationSpec>
  status?: z.infer<typeof operationStatus>
}
