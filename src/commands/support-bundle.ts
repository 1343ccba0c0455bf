import { Args, Flags } from '@oclif/core'
import { writeSupportBundle } from '../diagnosis/support/bundle.ts'
import { labFiles } from '../lab/record.ts'
import { BaseCommand } from '../ui/base-command.ts'
import { stateDirOf, stateFlags } from '../ui/flags/common.ts'
import { openStoreOf } from '../ui/store.ts'
import { inOneLine } from '../ui/views/table.ts'

export default class SupportBundle extends BaseCommand {
  static override summary = 'Gather logs, timelines and settings into one archive, without secrets'
  static override description =
    'Secrets, configs and variables are left out, and passwords, tokens and keys are removed from all other text. ' +
    'Names, addresses and serial numbers stay. Nothing is sent anywhere.'
  static override examples = [
    '<%= config.bin %> support-bundle',
    '<%= config.bin %> support-bundle rack-a.tar.gz --log serve.log',
    'kubectl logs deployment/metalman | <%= config.bin %> support-bundle --log -',
  ]
  static override args = {
    file: Args.string({
      description: 'The archive to write (default: metalman-support-TIME.tar.gz)',
      ignoreStdin: true,
    }),
  }
  static override flags = {
    log: Flags.string({
      description: 'A log to include, or - for standard input (repeatable)',
      helpValue: 'FILE',
      multiple: true,
      multipleNonGreedy: true,
    }),
    unit: Flags.string({
      description: 'The systemd unit whose journal is included',
      helpValue: 'NAME',
      default: 'metalman',
    }),
    ...stateFlags,
  }

  async run(): Promise<void> {
    const { args, flags } = await this.parse(SupportBundle)
    await using store = await openStoreOf(flags)
    const { serverLog, supervisorLog } = labFiles(stateDirOf(flags))
    const bundle = await writeSupportBundle(store, {
      file: args.file,
      version: this.config.version,
      logs: flags.log ?? [],
      usualLogs: [serverLog, supervisorLog],
      unit: flags.unit,
      env: process.env,
    })
    if (!bundle.contents.some((path) => path.startsWith('logs/'))) {
      this.warning(`it holds no log of serve-pxe (${inOneLine(bundle.missing.join('; '))}); name one with --log`)
    }
    this.note('look through it before you share it: a secret that metalman has never held may go unrecognised')
    this.result(flags, bundle, () => bundle.file)
  }
}
