// oclif's complaints about a command line, in the words that our own errors use.
import type { Interfaces } from '@oclif/core'
import { InputError } from '../common/errors.ts'
import { suggest } from '../common/suggest.ts'

const spaced = (id: string): string => id.replaceAll(':', ' ')

/** The longest run of `words` that names a command, or else a topic. */
function longestName(words: string[], names: string[]): string | undefined {
  const typed = `${words.join(' ')} `
  return names.filter((name) => typed.startsWith(`${name} `)).sort((a, b) => b.length - a.length)[0]
}

export function usageError(oclifMessage: string, argv: string[], config: Interfaces.Config): InputError {
  const commands = config.commands.filter(({ hidden }) => !hidden)
  const ids = commands.map(({ id }) => spaced(id))
  const topics = ids.flatMap((id) => id.split(' ').slice(0, -1))
  const reached = longestName(argv, [...ids, ...topics])
  const seeHelp = `see "${[config.bin, reached, '--help'].filter(Boolean).join(' ')}"`
  const refuse = (message: string, hint?: string): InputError =>
    new InputError('bad-usage', message, { hint: hint ?? seeHelp })

  const [, unknown] = /^command (.*) not found\.?$/is.exec(oclifMessage) ?? []
  if (unknown?.startsWith('-')) return refuse(`flags go after the command, and "${unknown}" is before it`)
  if (unknown !== undefined) {
    const words = spaced(unknown).split(' ')
    const nearest =
      suggest(words.slice(0, 2).join(' '), ids) ?? (reached ? undefined : suggest(words[0] ?? '', [...ids, ...topics]))
    return refuse(`there is no command "${spaced(unknown)}"`, nearest && `did you mean "${config.bin} ${nearest}"?`)
  }

  const flags = Object.keys(commands.find(({ id }) => spaced(id) === reached)?.flags ?? {}).map((name) => `--${name}`)
  const [, flag] = /^Nonexistent flags?: ([^\s,=]+)/.exec(oclifMessage) ?? []
  if (flag) {
    const nearest = suggest(flag, flags)
    return refuse(`there is no flag ${flag}`, nearest && `did you mean ${nearest}?`)
  }
  const [, argument] = /^Missing \d+ required args?:\n(\S+)/.exec(oclifMessage) ?? []
  if (argument) return refuse(`the argument ${argument.toUpperCase()} is missing`)
  return refuse(
    oclifMessage
      .replace(/\s*See more help with --help\s*$/, '')
      .replace(/^The following errors? occurred:\s*/, '')
      .replace(/Missing required flag ([\w-]+)/g, '--$1 is required'),
  )
}
