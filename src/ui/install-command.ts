import { Flags } from '@oclif/core'
import type { MachineOperation } from '../api/operation-schema.ts'
import { operationWarnings } from '../inventory/operations/warnings.ts'
import type { Store } from '../store/store.ts'
import { BaseCommand } from './base-command.ts'
import { timeLimitFlag } from './flags.ts'
import { followOperation } from './waiting.ts'

export const installWaitFlags = {
  wait: Flags.boolean({ description: 'Show the stages until the install has ended, and fail if it did' }),
  timeout: timeLimitFlag('How long --wait waits', '2h'),
}

export abstract class InstallCommand extends BaseCommand {
  /** Gives the operation as it ended, or without --wait as it is. */
  protected async followInstall(
    store: Store,
    operation: MachineOperation,
    flags: { wait: boolean; timeout: number },
  ): Promise<MachineOperation> {
    if (flags.wait) return followOperation(store, operation, flags.timeout)
    for (const warning of await operationWarnings(store, [operation])) this.warning(warning)
    this.note(`follow the install with "metalman operation wait ${operation.metadata.name}"`)
    return operation
  }
}
