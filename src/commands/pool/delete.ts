import { Args } from '@oclif/core'
import { requirePool } from '../../inventory/pools.ts'
import { retryOnConflict } from '../../store/modify.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { dryRunFlag, stateFlags } from '../../ui/flags/common.ts'
import { openStoreOf } from '../../ui/store.ts'
import { formatOutcomes } from '../../ui/views/outcomes.ts'

export default class PoolDelete extends BaseCommand {
  static override summary = 'Forget a pool; its machines stay as they are'
  static override examples = ['<%= config.bin %> pool delete storage']
  static override args = { name: Args.string({ description: 'Name of the pool', required: true, ignoreStdin: true }) }
  static override flags = { ...dryRunFlag, ...stateFlags }

  async run(): Promise<void> {
    const { args, flags } = await this.parse(PoolDelete)
    await using store = await openStoreOf(flags)
    const resource = await retryOnConflict(async () => {
      const pool = await requirePool(store, args.name)
      await store.commit([{ action: 'delete', resource: pool }], { dryRun: flags['dry-run'] })
      return pool
    })
    this.result(flags, resource, () => formatOutcomes([{ outcome: 'deleted', resource }], flags))
  }
}
