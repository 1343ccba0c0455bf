import { Errors, run, settings } from '@oclif/core'
import { errorCode, errorMessage, EXIT, OperatorError } from './common/errors.ts'
import { printable } from './ui/table.ts'

interface Failure {
  message: string
  hint: string | undefined
  exitCode: number
}

function explain(error: unknown): Failure {
  const message = withoutOclifWording(errorMessage(error))
  if (error instanceof OperatorError) return { message, hint: error.hint, exitCode: error.exitCode }
  if (error instanceof Errors.CLIError) {
    const [, topicless] = /^command (.*) not found$/i.exec(message) ?? []
    return {
      message: topicless ? `there is no command "${topicless.replaceAll(':', ' ')}"` : message,
      hint: 'see --help',
      exitCode: EXIT.badInput,
    }
  }
  // System errors name their call and path, which is what the operator needs.
  const isSystemError = /^E[A-Z]+$/.test(errorCode(error) ?? '')
  const hint = isSystemError ? undefined : 'this is a bug in metalman; METALMAN_DEBUG=1 shows where it happened'
  return { message, hint, exitCode: EXIT.failed }
}

function withoutOclifWording(message: string): string {
  return message.replace(/\s*See more help with --help\s*$/, '').replace(/^Parsing (\S+) \n\t/, '$1: ')
}

/** Runs the command line, and turns whatever it throws into a message and an exit status. */
export async function main(entryUrl: string): Promise<void> {
  settings.enableAutoTranspile = false
  try {
    await run(process.argv.slice(2), entryUrl)
  } catch (error) {
    const { message, hint, exitCode } = explain(error)
    const text = hint ? `error: ${message}\n  hint: ${hint}` : `error: ${message}`
    process.stderr.write(`${text.split('\n').map(printable).join('\n')}\n`)
    if (process.env.METALMAN_DEBUG) console.error(error)
    process.exitCode = exitCode
  }
}
