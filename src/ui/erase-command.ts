import { Flags } from '@oclif/core'
import type { Machine } from '../api/machine-schema.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import type { OperationRequest } from '../operations/create.ts'
import { eraseMachines } from '../operations/erase.ts'
import { operationWarnings } from '../operations/warnings.ts'
import type { Store } from '../store/store.ts'
import { BaseCommand } from './base-command.ts'
import { confirm, machinesInWords } from './confirm.ts'
import { printable } from './views/table.ts'
import { followOperation } from './waiting.ts'

export const levelFlag = Flags.option({ options: ['clear', 'purge'] as const })

export const LEVELS = { clear: 'Clear', purge: 'Purge' } as const

export abstract class EraseCommand extends BaseCommand {
  /** Shows the plan, asks, and gives the operation as it ended, or without --wait as it is. */
  protected async erase(
    store: Store,
    request: Omit<OperationRequest, 'kind'>,
    flags: { yes: boolean; wait: boolean; timeout: number; 'dry-run': boolean },
  ): Promise<{ operation: MachineOperation; machines: Machine[] }> {
    const { 'dry-run': dryRun, wait } = flags
    const { disks: rule, deleteMachine } = request.parameters ?? {}
    const { operation, machines } = await eraseMachines(store, request, {
      dryRun,
      follows: wait && !dryRun,
      onPlan: async (plan) => {
        plan.warnings.forEach(this.warning)
        for (const line of plan.disks) this.note(printable(line))
        const disks = rule === undefined ? 'all disks' : `the disks that match "${rule}"`
        const action = `erase ${disks} of ${deleteMachine ? 'and delete ' : ''}${machinesInWords(plan.machines)}`
        if (dryRun) this.note(`would ${action}`)
        else await confirm(flags, action)
      },
    })
    if (dryRun) return { operation, machines }
    if (wait) return { operation: await followOperation(store, operation, flags.timeout), machines }
    for (const warning of await operationWarnings(store, [operation])) this.warning(warning)
    this.note(`follow it with "metalman operation wait ${operation.metadata.name}"`)
    return { operation, machines }
  }
}
