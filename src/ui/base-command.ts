import { Command, Flags, type Interfaces } from '@oclif/core'
import { beginInvocation, localAsker } from './invocation.ts'
import { briefing, useCallersFiles } from './remote/called.ts'
import { checkCommand } from './remote/permissions.ts'
import { printable } from './views/table.ts'

type Parsed = Record<string, unknown>

/** For help and completion. `main` takes it off the command line before that is parsed. */
const hostFlag = {
  host: Flags.string({
    description: 'Run on this jump host, through ssh (default: $METALMAN_HOST)',
    helpValue: 'ssh://[USER@]HOST[:PORT]',
    helpGroup: 'GLOBAL',
  }),
}

/** Every command: `--json` puts one document on stdout, and everything meant for people goes to stderr. */
export abstract class BaseCommand extends Command {
  static override baseFlags: { json: Interfaces.BooleanFlag<boolean> } = {
    json: Flags.boolean({ description: 'Print the result as one JSON document', helpGroup: 'GLOBAL' }),
    ...hostFlag,
  }

  protected override async init(): Promise<void> {
    const remote = briefing()
    if (remote) checkCommand(remote.policy, this.id ?? '', this.argv)
    await super.init()
  }

  protected override async parse<F extends Parsed, B extends Parsed, A extends Parsed>(
    options?: Interfaces.Input<F, B, A>,
    argv: string[] = this.argv,
  ): Promise<Interfaces.ParserOutput<F, B, A>> {
    const [id, words, remote] = [this.id ?? '', [...argv], briefing()]
    const parsed = await super.parse(options, argv)
    if (remote) useCallersFiles(remote, id, parsed.flags as Parsed)
    beginInvocation(id, words, parsed.flags, remote?.asker ?? localAsker())
    return parsed
  }

  /** The command's result. `forPeople` gives the text shown without `--json`, if there is any. */
  protected result(flags: { json: boolean }, value: unknown, forPeople?: () => string): void {
    const text = flags.json ? JSON.stringify(value, null, 2) : forPeople?.()
    if (text) process.stdout.write(text.endsWith('\n') ? text : `${text}\n`)
  }

  protected note(message: string): void {
    process.stderr.write(`${message}\n`)
  }

  protected readonly warning = (message: string): void => this.note(`warning: ${printable(message)}`)

  /** Leaves errors to `main`, which words them all in one way. */
  protected override catch(error: Error): Promise<never> {
    return Promise.reject(error)
  }
}
