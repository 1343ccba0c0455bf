import { requireOperation } from '../../operations/records.ts'
import { operationWarnings } from '../../operations/warnings.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { requiredArg, stateFlags } from '../../ui/flags/common.ts'
import { openStoreOf } from '../../ui/store.ts'
import { formatOperation } from '../../ui/views/operations.ts'

export default class OperationGet extends BaseCommand {
  static override summary = 'Show how far an operation is with each machine'
  static override examples = ['<%= config.bin %> operation get reboot-rack-a']
  static override args = { name: requiredArg('Name of the operation') }
  static override flags = stateFlags

  async run(): Promise<void> {
    const { args, flags } = await this.parse(OperationGet)
    await using store = await openStoreOf(flags)
    const operation = await requireOperation(store, args.name)
    for (const warning of await operationWarnings(store, [operation])) this.warning(warning)
    this.result(flags, operation, () => formatOperation(operation))
  }
}
