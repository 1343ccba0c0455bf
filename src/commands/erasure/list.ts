import { Flags } from '@oclif/core'
import { listErasures } from '../../operations/erase.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { stateFlags } from '../../ui/flags/common.ts'
import { openStoreOf } from '../../ui/store.ts'
import { erasuresAsCsv, formatErasures } from '../../ui/views/erasures.ts'

export default class ErasureList extends BaseCommand {
  static override summary = 'List the record of each disk that was erased, also of machines that are gone'
  static override examples = [
    '<%= config.bin %> erasure list --machine n1',
    '<%= config.bin %> erasure list --csv >erasures.csv',
  ]
  static override flags = {
    machine: Flags.string({ description: 'Only those of this machine', helpValue: 'NAME' }),
    serial: Flags.string({ description: 'Only those of this disk or server', helpValue: 'SERIAL' }),
    csv: Flags.boolean({ description: 'Print every field, as CSV', exclusive: ['json'] }),
    ...stateFlags,
  }

  async run(): Promise<void> {
    const { flags } = await this.parse(ErasureList)
    await using store = await openStoreOf(flags)
    const erasures = await listErasures(store, flags)
    if (erasures.length === 0 && !flags.json && !flags.csv) return this.note('no such disk was erased')
    this.result(flags, erasures, () => (flags.csv ? erasuresAsCsv : formatErasures)(erasures))
  }
}
