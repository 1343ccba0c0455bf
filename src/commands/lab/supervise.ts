import { once } from 'node:events'
import { readlink } from 'node:fs/promises'
import { InputError } from '../../common/errors.ts'
import { startRack } from '../../lab/supervisor.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { stateDirOf, stateFlags } from '../../ui/flags/common.ts'
import { interruptSignal } from '../../ui/signals.ts'

export default class LabSupervise extends BaseCommand {
  static override hidden = true
  static override summary = 'Run the BMCs and guests of a lab; "lab up" starts this in a new network namespace'
  static override examples = ['unshare --net <%= config.bin %> lab supervise']
  static override flags = stateFlags

  async run(): Promise<void> {
    const { flags } = await this.parse(LabSupervise)
    const [own, parents] = await Promise.all(['self', process.ppid].map((pid) => readlink(`/proc/${pid}/ns/net`)))
    if (own === parents) {
      throw new InputError('bad-usage', 'this command is a part of "lab up"', { hint: 'run "metalman lab up"' })
    }
    const stopped = once(interruptSignal(), 'abort')
    const log = (message: string): void => this.note(`${new Date().toISOString()} ${message}`)
    await using _rack = await startRack(stateDirOf(flags), process.ppid, log)
    this.note('ready')
    await stopped
  }
}
