import { OperatorError } from '../common/errors.ts'
import { examine } from '../diagnosis/doctor/examine.ts'
import type { Finding } from '../diagnosis/doctor/finding.ts'
import { BaseCommand } from '../ui/base-command.ts'
import { timeLimitFlag } from '../ui/flags/common.ts'
import { serverFlags, serverSettingsFrom } from '../ui/flags/server.ts'
import { interruptSignal } from '../ui/signals.ts'
import { openStoreOf } from '../ui/store.ts'
import { printable } from '../ui/views/table.ts'

function linesOf({ status, check, message, remedy }: Finding): string[] {
  const lead = `${(status === 'ok' ? status : status.toUpperCase()).padEnd(6)}${check.padEnd(12)}`
  return [lead + printable(message), ...(remedy ? [`${' '.repeat(lead.length)}-> ${printable(remedy)}`] : [])]
}

export default class Doctor extends BaseCommand {
  static override summary = 'Check that this host is fit to run serve-pxe'
  static override description =
    'Give it the flags of serve-pxe. It tries the ports, asks for other DHCP servers on --dhcp-interface alone, and ' +
    'logs in to each BMC and cluster. It exits 1 if a check fails.'
  static override examples = ['sudo <%= config.bin %> doctor --dhcp-interface eth1', '<%= config.bin %> doctor --json']
  static override flags = { ...serverFlags, timeout: timeLimitFlag('How long each BMC and cluster may take', '15s') }

  async run(): Promise<void> {
    const { flags } = await this.parse(Doctor)
    const settings = serverSettingsFrom(flags)
    await using store = await openStoreOf(flags)
    const signal = interruptSignal()
    const findings = await examine(store, settings, { timeoutMs: flags.timeout, signal })
    signal.throwIfAborted()
    this.result(flags, findings, () => findings.flatMap(linesOf).join('\n'))
    const { length } = findings.filter(({ status }) => status === 'fail')
    if (length > 0) throw new OperatorError('unfit', `${length} of ${findings.length} checks failed`)
  }
}
