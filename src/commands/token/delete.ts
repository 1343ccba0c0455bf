import { deleteToken, parseTokenId, requireToken, summaryOf } from '../../cluster/tokens.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { clusterFlags, openCluster } from '../../ui/flags/cluster.ts'
import { dryRunFlag, requiredArg, yesFlag } from '../../ui/flags/common.ts'

export default class TokenDelete extends BaseCommand {
  static override summary = 'Revoke bootstrap tokens'
  static override description = 'Nodes that have joined are not affected, so nothing is asked.'
  static override examples = ['<%= config.bin %> token delete abc123 --cluster prod']
  static override strict = false
  static override args = { id: requiredArg('IDs of the tokens') }
  static override flags = { ...yesFlag, ...dryRunFlag, ...clusterFlags }

  async run(): Promise<void> {
    const { argv, flags } = await this.parse(TokenDelete)
    const ids = [...new Set(argv.map(String).map(parseTokenId))]
    await using opened = await openCluster(flags)
    const { kube } = opened
    const tokens = (await Promise.all(ids.map((id) => requireToken(kube, id)))).map(summaryOf)
    for (const id of flags['dry-run'] ? [] : ids) await deleteToken(kube, id)
    const lines = ids.map((id) => `token/${id} deleted${flags['dry-run'] ? ' (dry run)' : ''}`)
    this.result(flags, argv.length === 1 ? tokens[0] : tokens, () => lines.join('\n'))
  }
}
