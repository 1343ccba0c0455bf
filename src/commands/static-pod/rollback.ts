import { Flags } from '@oclif/core'
import { rollBackStaticPod } from '../../rollouts/static-pods/rollout.ts'
import { requiredArg } from '../../ui/flags/common.ts'
import { StaticPodCommand, staticPodFlags } from '../../ui/static-pod-command.ts'

export default class StaticPodRollback extends StaticPodCommand {
  static override summary = 'Roll out an earlier revision of a static pod, as a new one'
  static override examples = [
    '<%= config.bin %> static-pod rollback kube-vip',
    '<%= config.bin %> static-pod rollback kube-vip --to 3',
  ]
  static override args = { name: requiredArg('Name of the pod') }
  static override flags = {
    to: Flags.integer({
      description: 'The revision (default: the last good one before the latest)',
      min: 1,
      helpValue: 'N',
    }),
    ...staticPodFlags,
  }

  async run(): Promise<void> {
    const { args, flags } = await this.parse(StaticPodRollback)
    await this.roll(flags, (kube, options) => rollBackStaticPod(kube, args.name, flags.to, options))
  }
}
