import { Flags } from '@oclif/core'
import { InputError } from '../../common/errors.ts'
import { parseChoices } from '../../inventory/import/columns.ts'
import { differences } from '../../inventory/import/difference.ts'
import type { Imported } from '../../inventory/import/import.ts'
import { importInventory } from '../../inventory/import/inventory.ts'
import { readInventory } from '../../inventory/import/read.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { dryRunFlag, requiredArg, stateFlags } from '../../ui/flags/common.ts'
import { machineFlags, repeatable, settingsOf } from '../../ui/flags/machine.ts'
import { openStoreOf } from '../../ui/store.ts'
import { formatOutcomes } from '../../ui/views/outcomes.ts'
import { printable } from '../../ui/views/table.ts'

const { mac: _mac, ip: _ip, bmc: _bmc, 'tpm-key': _key, ...defaultFlags } = machineFlags
const shown = (value: unknown): string => (value === undefined ? '(none)' : printable(JSON.stringify(value)))

export default class MachineImport extends BaseCommand {
  static override summary = 'Register or change machines from a spreadsheet or a DHCP configuration'
  static override description =
    'Reads CSV, TSV, xlsx, dnsmasq and ISC dhcpd files, and what "machine list -o" writes. All rows are imported, or ' +
    'none. The flags of "machine create" give what a row leaves out. Nothing is powered or installed.'
  static override examples = [
    '<%= config.bin %> machine import rack.xlsx --dry-run',
    '<%= config.bin %> machine import rack.csv --netmask 24 --image debian:13 --column "Asset=name"',
    '<%= config.bin %> machine import /etc/dnsmasq.conf',
  ]
  static override args = { file: requiredArg('The inventory, or - for standard input') }
  static override flags = {
    column: Flags.string({
      ...repeatable,
      description: 'What a column holds, or "ignore"',
      helpValue: 'HEADING=FIELD',
    }),
    sheet: Flags.string({ description: "The workbook's sheet (default: the one with machines)", helpValue: 'NAME' }),
    netmask: Flags.string({ description: 'Mask or prefix length, for addresses that have none', helpValue: 'MASK' }),
    ...defaultFlags,
    ...dryRunFlag,
    ...stateFlags,
  }

  async run(): Promise<void> {
    const { args, flags } = await this.parse(MachineImport)
    if (args.file === '-' && flags['bmc-password-stdin']) {
      throw new InputError('bad-usage', 'standard input cannot hold both the inventory and the password')
    }
    const dryRun = flags['dry-run']
    const inventory = await readInventory(args.file, { choices: parseChoices(flags.column), sheet: flags.sheet })
    const given = Object.keys(defaultFlags).find((name) => name in flags)
    if (typeof inventory === 'string' && given) {
      throw new InputError('bad-usage', `--${given} does not apply to manifests`, { hint: 'put it in the file' })
    }
    const defaults = await settingsOf(flags, this.warning)
    await using store = await openStoreOf(flags)
    const options = { defaults, netmask: flags.netmask, dryRun, warn: this.warning }
    const imported = await importInventory(store, args.file, inventory, options)

    const changesOf = ({ before, resource }: Imported): ReturnType<typeof differences> | undefined =>
      before || dryRun ? differences(before, resource) : undefined
    const summary = imported.map((one) => ({
      name: one.resource.metadata.name,
      outcome: one.outcome,
      changes: changesOf(one),
    }))
    const linesOf = (one: Imported, index: number): string[] => [
      formatOutcomes([one], flags),
      ...(summary[index]?.changes ?? []).map(
        ({ field, from, to }) => `  ${field}: ${one.before ? `${shown(from)} -> ` : ''}${shown(to)}`,
      ),
    ]
    this.result(flags, summary, () => imported.flatMap(linesOf).join('\n'))
  }
}
