import { Command, Flags, type Interfaces } from '@oclif/core'
import { printable } from './views/table.ts'

/** Every command: `--json` puts one document on stdout, and everything meant for people goes to stderr. */
export abstract class BaseCommand extends Command {
  static override baseFlags: { json: Interfaces.BooleanFlag<boolean> } = {
    json: Flags.boolean({ description: 'Print the result as one JSON document', helpGroup: 'GLOBAL' }),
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
