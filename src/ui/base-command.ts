import { Command, Flags, type Interfaces } from '@oclif/core'
import { errorCode, EXIT } from '../common/errors.ts'
import { printable } from './table.ts'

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

  protected warning(message: string): void {
    this.note(`warning: ${printable(message)}`)
  }

  /** Replaces oclif's listener, which throws. A reader that has had enough, such as `head`, needs no message. */
  protected override init(): Promise<unknown> {
    process.stdout.removeAllListeners('error').on('error', (error: Error) => {
      if (errorCode(error) !== 'EPIPE') this.note(`error: cannot write to standard output: ${error.message}`)
      process.exitCode = EXIT.failed
    })
    return super.init()
  }

  /** Leaves errors to `main`, which words them all in one way. */
  protected override catch(error: Error): Promise<never> {
    return Promise.reject(error)
  }
}
