import { Flags } from '@oclif/core'
import { packagePath } from '../../common/package-files.ts'
import { systemdUnit } from '../../server/deploy/systemd.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { settingsOfWords } from '../../ui/flags/server-words.ts'

export default class DeploySystemd extends BaseCommand {
  static override summary = 'Print a systemd unit that runs serve-pxe without root'
  static override description = 'The flags after -- are those of serve-pxe. Its state is in /var/lib/metalman.'
  static override examples = [
    '<%= config.bin %> deploy systemd -- --dhcp-interface eth1 >/etc/systemd/system/metalman.service',
  ]
  static override strict = false
  static override flags = {
    user: Flags.string({ description: 'The user to run as', default: 'metalman', helpValue: 'NAME' }),
  }

  async run(): Promise<void> {
    const { argv, flags } = await this.parse(DeploySystemd)
    const words = argv as string[]
    const needs = await settingsOfWords(words, ['state-dir', 'cache-dir'])
    const command = [process.execPath, packagePath('bin', 'run.js'), 'serve-pxe', ...words]
    const unit = systemdUnit({ user: flags.user, command, needs })
    for (const word of command.filter((one) => /^(?:[\w-]+[:=])*\/(?:home|root|tmp)\//.test(one))) {
      this.warning(`the service cannot see ${word}; put it outside /home, /root and /tmp`)
    }
    this.result(flags, { unit }, () => unit)
  }
}
