import { Flags, type Interfaces } from '@oclif/core'
import type { Machine } from '../api/machine-schema.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import { InputError } from '../common/errors.ts'
import type { Written } from '../inventory/put.ts'
import { provisionOnce } from '../operations/install.ts'
import { assertSucceeded } from '../operations/wait.ts'
import { operationWarnings } from '../operations/warnings.ts'
import type { Store } from '../store/store.ts'
import { BaseCommand } from './base-command.ts'
import { timeLimitFlag } from './flags/common.ts'
import { formatOutcomes } from './views/outcomes.ts'
import { followOperation } from './waiting.ts'

export const installWaitFlags = {
  wait: Flags.boolean({ description: 'Show the stages until the install has ended, and fail if it did' }),
  timeout: timeLimitFlag('How long --wait waits', '2h'),
}

export const provisionFlags = {
  provision: Flags.boolean({ description: 'Wipe its disk and install --image, unless that has been done' }),
  ...installWaitFlags,
}

interface CreatingFlags extends Interfaces.InferredFlags<typeof provisionFlags> {
  json: boolean
  'dry-run': boolean
  image?: string
  cluster?: string
}

export abstract class InstallCommand extends BaseCommand {
  protected async checkProvisioning(store: Store, { provision, wait, image, cluster }: CreatingFlags): Promise<void> {
    if (provision && !image) throw new InputError('no-disk-image', '--provision needs an --image to install')
    if (wait && !provision) throw new InputError('bad-usage', '--wait needs --provision')
    if (provision && cluster) await (await import('../cluster/access.ts')).requireCluster(store, cluster)
  }

  /** Prints the new machine, and installs it if the flags ask for that. */
  protected async finishCreating(store: Store, written: Written<Machine>, flags: CreatingFlags): Promise<void> {
    const { name } = written.resource.metadata
    if (flags.provision && flags['dry-run']) this.note(`would install ${flags.image}, unless that has been done`)
    if (!flags.provision || flags['dry-run'])
      return this.result(flags, written.resource, () => formatOutcomes([written], flags))

    if (!flags.json) this.result(flags, undefined, () => formatOutcomes([written], flags))
    const requested = await provisionOnce(store, name)
    if (!requested) this.note(`it is installed already; "metalman machine repave ${name}" installs it again`)
    const operation = requested && (await this.followInstall(store, requested, flags))
    this.result(flags, await store.get('Machine', name))
    if (operation && flags.wait) assertSucceeded(operation)
  }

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
