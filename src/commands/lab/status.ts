import { requireLab } from '../../lab/record.ts'
import { labStatus } from '../../lab/status.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { stateDirOf, stateFlags } from '../../ui/flags/common.ts'
import { formatLab } from '../../ui/views/lab.ts'

export default class LabStatus extends BaseCommand {
  static override summary = "Show the virtual rack's machines, addresses, processes and logs"
  static override examples = ['sudo <%= config.bin %> lab status', 'sudo <%= config.bin %> lab status --json']
  static override flags = stateFlags

  async run(): Promise<void> {
    const { flags } = await this.parse(LabStatus)
    const stateDir = stateDirOf(flags)
    const status = labStatus(stateDir, await requireLab(stateDir))
    this.result(flags, status, () => formatLab(status))
    if (!status.supervisor.running) this.warning('the BMCs are gone; run "metalman lab down", then "metalman lab up"')
  }
}
