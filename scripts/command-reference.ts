// Prints docs/commands.md, from the manifest that the build makes of the commands.
import { readFileSync } from 'node:fs'
import type { Command } from '@oclif/core'
import { format } from 'prettier'

type Flag = Command.Flag.Cached

const { commands } = JSON.parse(readFileSync('oclif.manifest.json', 'utf8')) as {
  commands: Record<string, Command.Cached>
}
const shown = Object.values(commands)
  .filter(({ hidden }) => !hidden)
  .sort((one, other) => (one.id < other.id ? -1 : 1))
const isShared = ({ helpGroup }: Flag): boolean => helpGroup === 'GLOBAL'
const flagsOf = ({ flags }: Command.Cached): Flag[] => Object.values(flags).filter(({ hidden }) => !hidden)
const plain = (text = ''): string => text.replace(/[*_<]/g, '\\$&')

function describeFlag(flag: Flag): string {
  const isOption = flag.type === 'option'
  const value = isOption ? ` ${String(flag.helpValue ?? flag.options?.join('|') ?? 'VALUE')}` : ''
  const name = `${flag.char ? `-${flag.char}, ` : ''}--${!isOption && flag.allowNo ? '[no-]' : ''}${flag.name}${value}`
  const byDefault = isOption && flag.default !== undefined ? ` (default: ${String(flag.default as unknown)})` : ''
  return `- \`${name}\`: ${plain(flag.description)}${byDefault}`
}

function section(command: Command.Cached): string[] {
  const words = command.id.replaceAll(':', ' ')
  const args = Object.values(command.args).map(
    ({ name, description }) => `- \`${name.toUpperCase()}\`: ${plain(description)}`,
  )
  // These two take the same long list.
  const own = flagsOf(command).filter(
    (flag) => !isShared(flag) && !(words === 'doctor' && commands['serve-pxe']?.flags[flag.name]),
  )
  return [
    `## ${words}`,
    `${plain(command.summary)}. ${plain(command.description)}`,
    [...args, ...own.map(describeFlag)].join('\n'),
  ]
}

const shared = new Map(
  shown
    .flatMap(flagsOf)
    .filter(isShared)
    .map((flag) => [flag.name, describeFlag(flag)]),
)
const page = [
  '# Commands',
  "Written by `npm run docs`. Each command's `--help` adds examples. Most also take these flags:",
  [...shared.values()].join('\n'),
  ...shown.flatMap(section),
]
process.stdout.write(await format(page.join('\n\n'), { parser: 'markdown', printWidth: 120, proseWrap: 'always' }))
