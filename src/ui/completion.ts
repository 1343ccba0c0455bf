import type { Interfaces } from '@oclif/core'
import type { Kind } from '../api/resource.ts'

type Command = Interfaces.Config['commands'][number]

const KIND_OF_TOPIC: Record<string, Kind> = {
  machine: 'Machine',
  cluster: 'Cluster',
  operation: 'MachineOperation',
  pool: 'MachinePool',
}
const KIND_OF_FLAG: Record<string, Kind> = { cluster: 'Cluster', machine: 'Machine', pool: 'MachinePool' }
/** Their first argument is no name that exists already. */
const TAKES_NO_NAME = /:(?:create|add|import|list)$/

function ofCommand(
  { id, flags, args, strict, usage }: Command,
  typed: string[],
  current: string,
): string[] | Kind | undefined {
  const flagOf = (word = ''): Command['flags'][string] | undefined =>
    Object.values(flags).find(({ name, char }) => word === `--${name}` || word === `-${char}`)
  const flag = flagOf(typed.at(-1))
  if (flag?.type === 'option') return flag.options ? [...flag.options] : KIND_OF_FLAG[flag.name]
  if (current.startsWith('-')) return Object.values(flags).flatMap(({ name, hidden }) => (hidden ? [] : `--${name}`))
  const position = typed.filter(
    (word, index) => !word.startsWith('-') && flagOf(typed[index - 1])?.type !== 'option',
  ).length
  const { options } = Object.values(args)[position] ?? {}
  if (options) return [...options]
  // As in `machine power NAME... on|off`.
  const verbs = position > 0 && /\S+\|\S+/.exec(String(usage))?.[0].split('|')
  if (verbs) return verbs
  if (Object.keys(args)[position] === 'machine') return 'Machine'
  return TAKES_NO_NAME.test(id) || (position > 0 && strict !== false)
    ? undefined
    : KIND_OF_TOPIC[id.split(':')[0] ?? '']
}

/** What the last word of `line` could become. With none, the shell offers files. */
export async function complete(
  line: string,
  all: Command[],
  namesOf: (kind: Kind) => Promise<string[]>,
): Promise<string[]> {
  const typed = line.trimStart().split(/\s+/).slice(1)
  const current = typed.pop() ?? ''
  const commands = all.filter(({ hidden }) => !hidden).map((command) => ({ command, path: command.id.split(':') }))
  const found = commands.find(({ path }) => path.every((word, index) => word === typed[index]))
  const further = commands.flatMap(
    ({ path }) => (typed.every((word, index) => word === path[index]) && path[typed.length]) || [],
  )
  const choices = found ? (ofCommand(found.command, typed.slice(found.path.length), current) ?? []) : further
  const words = typeof choices === 'string' ? await namesOf(choices) : choices
  return [...new Set(words)].filter((word) => word.startsWith(current)).sort()
}
