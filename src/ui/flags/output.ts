// kubectl's -o, for the commands that list and get.
import { Flags } from '@oclif/core'

export const outputFlag = {
  output: Flags.option({ options: ['json', 'wide'] as const })({
    char: 'o',
    description: 'json is the same as --json; wide adds columns',
    exclusive: ['json'],
  }),
}

/** For a command that prints YAML by default. */
export const manifestOutputFlag = {
  output: Flags.option({ options: ['yaml', 'json', 'wide'] as const })({
    char: 'o',
    description: 'yaml is the default; json is the same as --json; wide is the table of "list -o wide"',
    exclusive: ['json'],
  }),
}

/** What -o, --json and --wide come to. */
export function outputOf(flags: { output?: string; json: boolean; wide?: boolean }): { json: boolean; wide: boolean } {
  return { json: flags.json || flags.output === 'json', wide: flags.wide === true || flags.output === 'wide' }
}
