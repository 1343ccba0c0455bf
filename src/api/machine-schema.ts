import { z } from 'zod'
import { API_VERSION, type ObjectMeta } from './resource.ts'

const reference = z.strictObject({ name: z.string(), namespace: z.string().optional() })

const lease = z.strictObject({
  mac: z.string(),
  /** Absent behind another DHCP server; `subnetMask` is present exactly when this is. */
  ipv4: z.string().optional(),
  subnetMask: z.string().optional(),
  gateway: z.string().optional(),
  dns: z.array(z.string()).optional(),
})

const bmc = z.strictObject({
  url: z.string(),
  username: z.string(),
  deviceID: z.string().optional(),
  passwordRef: reference.extend({ key: z.string() }),
})

const netboot = z.strictObject({
  /** The disk image. Without one the machine is diskless. */
  image: z.string().optional(),
  netbootImage: z.string().optional(),
  pullSecretRef: reference.optional(),
  netbootPullSecretRef: reference.optional(),
  architecture: z.enum(['amd64', 'arm64']).optional(),
  bootProtocol: z.enum(['PXE', 'HTTP']).optional(),
  targetDisk: z.string().optional(),
  dhcpLeases: z.array(lease).min(1),
  redfish: bmc.optional(),
  cloudInit: z.strictObject({ userDataConfigMapRef: reference.extend({ key: z.string() }).optional() }).optional(),
})

const kubernetes = z.strictObject({
  version: z.string().optional(),
  nodeRef: z.strictObject({ name: z.string() }).optional(),
  nodeLabels: z.record(z.string(), z.string()).optional(),
  registerWithTaints: z.array(z.string()).optional(),
  bootstrapTokenRef: z.strictObject({ name: z.string() }).optional(),
})

export const machineSpec = z.strictObject({ host: z.strictObject({ netboot }), kubernetes: kubernetes.optional() })

export const machineStatus = z.object({ phase: z.string().optional(), message: z.string().optional() })

export type Lease = z.infer<typeof lease>
export type Architecture = NonNullable<z.infer<typeof netboot>['architecture']>

export interface Machine {
  apiVersion: typeof API_VERSION
  kind: 'Machine'
  metadata: ObjectMeta
  spec: z.infer<typeof machineSpec>
  status?: z.infer<typeof machineStatus>
}
