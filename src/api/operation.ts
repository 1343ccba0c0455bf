// What can be told from a MachineOperation, without zod so that light commands can use it.
import type { Machine } from './machine-schema.ts'
import type { MachineOperation } from './operation-schema.ts'
import { SITE_LABEL, siteOf } from './resource.ts'

/**
 * The site whose server carries the operation out: that of `machine`, which is the one that `machineRef` names if it
 * exists, or else the one that the selector pins. The empty string stands for the machines without a site.
 */
export function operationSite({ spec }: MachineOperation, machine: Machine | undefined): string {
  if (spec.machineRef !== undefined && machine) return siteOf(machine)
  return spec.machineSelector?.matchLabels?.[SITE_LABEL] ?? ''
}

/** Of an operation, or of one of its targets by way of `{ status: target }`. */
export function isFinished({ status }: { status?: { phase: string } }): boolean {
  return status?.phase === 'Complete' || status?.phase === 'Failed'
}
