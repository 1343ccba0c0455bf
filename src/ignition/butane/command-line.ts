// Butane's command line. Not oclif's parser: here a flag may repeat, and a switch may be written --strict=false.
import { parseArgs } from 'node:util'
import { InputError } from '../../common/errors.ts'
import { suggest } from '../../common/suggest.ts'

/** The release whose specs and flags are followed. */
export const BUTANE_VERSION = '0.29.0'

export const USAGE = `Usage: butane [options] [input-file]

Translates one Butane config, from standard input if no file is named. This is metalman, called as butane.

Options:
  -c, --check           Validate the config, and write nothing
  -d, --files-dir DIR   Folder of the config's local files and trees
  -o, --output FILE     Write to this file instead of standard output
  -p, --pretty          Indent the JSON
  -r, --raw             Write Ignition JSON for the openshift variant too, instead of a MachineConfig
  -s, --strict          Fail on warnings
      --var KEY=VALUE   Treat the config as a template, with this as {{ .Vars.KEY }}; may be repeated
      --color[=WHEN]    Accepted; messages have no color
      --raw-errors      Accepted; a message is always one line
  -V, --version         Print the version
  -h, --help            Print this help
`

const OPTIONS = {
  check: { type: 'boolean', short: 'c' },
  debug: { type: 'boolean', short: 'D' },
  help: { type: 'boolean', short: 'h' },
  pretty: { type: 'boolean', short: 'p' },
  raw: { type: 'boolean', short: 'r' },
  'raw-errors': { type: 'boolean' },
  strict: { type: 'boolean', short: 's' },
  version: { type: 'boolean', short: 'V' },
  // Their value is optional, so it can only follow an equals sign.
  color: { type: 'boolean' },
  colour: { type: 'boolean' },
  'files-dir': { type: 'string', short: 'd' },
  input: { type: 'string' },
  output: { type: 'string', short: 'o' },
  var: { type: 'string' },
} as const

type Name = keyof typeof OPTIONS
type Valued = 'files-dir' | 'input' | 'output'

export type CommandLine = { vars: string[] } & { [Flag in Valued]?: string } & {
  [Flag in Exclude<Name, Valued | 'var' | 'color' | 'colour'>]?: boolean
}

function refuse(message: string, hint = 'see "butane --help"'): never {
  throw new InputError('bad-usage', message, { hint })
}

function isName(name: string): name is Name {
  return Object.hasOwn(OPTIONS, name)
}

function switchValue(flag: string, value = 'true'): boolean {
  if (/^(?:1|t|true)$/i.test(value)) return true
  return /^(?:0|f|false)$/i.test(value) ? false : refuse(`${flag} takes true or false, or no value`)
}

/** Throws an InputError, `bad-usage`. */
export function parseCommandLine(argv: string[]): CommandLine {
  // Node's parser would read -s=false as seven switches.
  const end = argv.includes('--') ? argv.indexOf('--') : argv.length
  const args = argv.flatMap((word, index) => {
    const [, before, short, value] = /^-([cDhprsV]*)([cDhprsV])=(.*)$/s.exec(word) ?? []
    const name = Object.entries(OPTIONS).find(([, option]) => 'short' in option && option.short === short)?.[0]
    return name && index < end ? [...(before ? [`-${before}`] : []), `--${name}=${value}`] : word
  })
  const line: CommandLine = { vars: [] }
  const files: string[] = []
  for (const token of parseArgs({ args, options: OPTIONS, strict: false, tokens: true }).tokens) {
    if (token.kind === 'positional') files.push(token.value)
    if (token.kind !== 'option') continue
    const { name, rawName, value, inlineValue } = token
    if (!isName(name)) {
      const meant = suggest(name, Object.keys(OPTIONS))
      refuse(`there is no flag ${rawName}`, meant && name.length > 1 ? `did you mean --${meant}?` : undefined)
    }
    if (name === 'color' || name === 'colour') continue
    if (name === 'var' || name === 'files-dir' || name === 'input' || name === 'output') {
      if (value === undefined) refuse(`${rawName} needs a value`)
      const text = inlineValue && !rawName.startsWith('--') ? value.replace(/^=/, '') : value
      if (name === 'var') line.vars.push(text)
      // An unset variable in a Makefile gives an empty value, which butane takes for none.
      else line[name] = text || undefined
    } else {
      line[name] = switchValue(rawName, value)
    }
  }
  if (files.length + Number(line.input !== undefined) > 1) {
    refuse('butane takes one input file', 'to merge several, use "metalman ignition render"')
  }
  return { ...line, input: line.input ?? (files[0] || undefined) }
}
