import { Flags } from '@oclif/core'
import { keyOf } from '../../api/resource.ts'
import { someOf } from '../../common/some-of.ts'
import { listSecrets, type SecretSummary } from '../../inventory/secrets.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { stateFlags } from '../../ui/flags/common.ts'
import { outputFlag, outputOf } from '../../ui/flags/output.ts'
import { openStoreOf } from '../../ui/store.ts'
import { labelsIn } from '../../ui/views/metadata.ts'
import { type Columns, formatColumns } from '../../ui/views/table.ts'

const COLUMNS: Columns<SecretSummary> = {
  NAME: keyOf,
  TYPE: ({ type }) => type,
  KEYS: ({ keys }) => keys.join(','),
  USERS: ({ usedBy }) => String(usedBy.length),
}

const WIDE_COLUMNS: Columns<SecretSummary> = {
  ...COLUMNS,
  CREATED: ({ createdAt }) => createdAt,
  LABELS: labelsIn,
  'USED-BY': ({ usedBy }) => someOf(usedBy),
}

export default class SecretList extends BaseCommand {
  static override summary = 'List Secrets, their keys and what uses them, without their values'
  static override examples = ['<%= config.bin %> secret list', '<%= config.bin %> secret list -l rack=a -o wide']
  static override flags = {
    selector: Flags.string({ char: 'l', description: 'Choose Secrets by label', helpValue: 'SELECTOR' }),
    ...outputFlag,
    ...stateFlags,
  }

  async run(): Promise<void> {
    const { flags } = await this.parse(SecretList)
    const output = outputOf(flags)
    await using store = await openStoreOf(flags)
    const secrets = await listSecrets(store, flags)
    if (secrets.length === 0 && !output.json) return this.note(`no secrets found in ${store.location}`)
    this.result(output, secrets, () => formatColumns(output.wide ? WIDE_COLUMNS : COLUMNS, secrets))
  }
}
