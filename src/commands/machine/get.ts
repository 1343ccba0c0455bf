import { stringify } from 'yaml'
import { withDrift } from '../../inventory/drift.ts'
import { selectMachines } from '../../inventory/select.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { stateFlags } from '../../ui/flags/common.ts'
import { oneOrMany, selectorFlag, targetArgs, targetOf } from '../../ui/flags/machine-target.ts'
import { openStoreOf } from '../../ui/store.ts'

// Also quotes what a YAML 1.1 reader, such as kubectl, would take for a number or a boolean.
const YAML_STYLE = { compat: 'yaml-1.1', lineWidth: 0 }

export default class MachineGet extends BaseCommand {
  static override summary = 'Print machines as YAML that apply takes back'
  static override examples = [
    '<%= config.bin %> machine get n1',
    '<%= config.bin %> machine get -l rack=a > rack-a.yaml',
  ]
  static override strict = false
  static override args = targetArgs
  static override flags = { ...selectorFlag, ...stateFlags }

  async run(): Promise<void> {
    const { argv, flags } = await this.parse(MachineGet)
    const target = targetOf(argv, flags)
    await using store = await openStoreOf(flags)
    const machines = await withDrift(store, await selectMachines(store, target))
    this.result(flags, oneOrMany(target, machines), () =>
      machines.map((one) => stringify({ ...one, effectiveSpec: undefined }, YAML_STYLE)).join('---\n'),
    )
  }
}
