import { Args, Flags } from '@oclif/core'
import type { Target } from '../../inventory/select.ts'

/** For a command with `strict = false`, so that it takes several names. */
export const targetArgs = { name: Args.string({ description: 'Names of the machines', ignoreStdin: true }) }

export const selectorFlag = {
  selector: Flags.string({
    char: 'l',
    description: 'Choose machines by label, such as rack=a or "rack in (a,b),!spare"',
    helpValue: 'SELECTOR',
  }),
}

export function targetOf(argv: unknown[], flags: { selector?: string }): Target {
  return { names: argv.map(String), selector: flags.selector }
}

/** The shape of `--json` follows the question, not the answer: one name gives one item, anything else an array. */
export function oneOrMany<T>(target: Target, items: T[]): T | T[] | undefined {
  return target.names.length === 1 ? items[0] : items
}
